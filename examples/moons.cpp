// Classifies a point. Usage: moons_cpp examples/moons.fb
#include <iostream>
#include <ndgraph/ndgraph.hpp>

int main(int argc, char** argv) try {
  const ndg::Graph graph = ndg::Graph::load(argc > 1 ? argv[1] : "");
  const std::string input = graph.inputs().at(0).name;
  const ndg::NamedArrays results = graph.run({{input, ndg::Array::of<float>({1, 2}, {1, -0.5})}}, {"moon"});
  std::cout << "moon " << results[0].second.read<int64_t>()[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

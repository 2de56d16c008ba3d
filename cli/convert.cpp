#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"

namespace ndg::cli {

void save(const Graph& graph, const std::string& path) {
  constexpr size_t kMaxListed = 10;
  const std::vector<std::string> obstacles = graph.save(path);
  if (obstacles.empty()) return;
  fmt::print(stderr, "ndgraph: note: ndgraph loads {}, but ND4J would not, because of:\n", path);
  for (size_t i = 0; i < std::min(obstacles.size(), kMaxListed); ++i) fmt::print(stderr, "  {}\n", obstacles[i]);
  if (obstacles.size() > kMaxListed) fmt::print(stderr, "  and {} more\n", obstacles.size() - kMaxListed);
}

void convert(const ConvertArguments& arguments) {
  // The weights alone can be saved from a graph that cannot run. The other formats refuse it as a load would.
  Graph graph = Graph::load(arguments.source, {.allow_missing_ops = true});
  if (arguments.weights) graph = graph.with_weights(load_arrays(*arguments.weights));
  save(arguments.drops_optimizer_state ? graph.without_optimizer_state() : graph, arguments.target);
}

}  // namespace ndg::cli

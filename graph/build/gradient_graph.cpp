#include "graph/build/gradient_graph.h"

#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/reverse_mode.h"

namespace ndg::core {

Graph gradient_graph(Graph graph, const GradientRequest& request) {
  ReverseMode reverse(graph, request.sources, request.in_blocks);
  const auto seed = [&](ValueId value, ValueId upstream) {
    reverse.name_nodes(graph.values[value].name);
    reverse.seed(value, reverse.add_node(gradient_seed(), {value, upstream}));
  };
  for (const ValueId value : request.summed) seed(value, kAbsent);
  for (const ValueId value : request.fed)
    seed(value, graph.inputs.emplace_back(graph.add_value({.role = ValueInfo::Role::Input})));
  reverse.run();
  graph.outputs.clear();
  for (const ValueId source : request.sources) {
    reverse.name_nodes(graph.values[source].name);
    graph.outputs.push_back(reverse.gradient_or_zeros(source));
  }
  return graph;
}

ValueIds floating_trainables(const Graph& graph) {
  ValueIds found;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const ValueInfo& value = graph.values[id];
    if (value.role == ValueInfo::Role::Trainable && is_floating(value.contents.dense().dtype())) found.push_back(id);
  }
  return found;
}

}  // namespace ndg::core

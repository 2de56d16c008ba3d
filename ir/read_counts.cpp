#include "ir/read_counts.h"

namespace ndg::core {

std::vector<int> count_reads(const Graph& graph, const std::vector<const Node*>& nodes, const ValueIds& wanted) {
  std::vector<int> reads(graph.values.size());
  for (const ValueId id : wanted) ++reads[id];
  for (const Node* node : nodes) {
    for (const ValueId used : node->uses()) ++reads[used];
  }
  return reads;
}

std::vector<int> count_reads(const Graph& graph) {
  std::vector<const Node*> nodes;
  nodes.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) nodes.push_back(&node);
  return count_reads(graph, nodes, graph.outputs);
}

}  // namespace ndg::core

#pragma once

#include "ir/graph.h"

namespace ndg::core {

// Returns how often each value is read by these nodes of the graph. Being wanted counts as a read.
std::vector<int> count_reads(const Graph& graph, const std::vector<const Node*>& nodes, const ValueIds& wanted);
// Does the same for all the graph's nodes and outputs.
std::vector<int> count_reads(const Graph& graph);

}  // namespace ndg::core

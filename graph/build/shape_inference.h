// Shape inference finds what can be known about a node's results before any input is fed.
#pragma once

#include "ir/graph.h"

namespace ndg::core {

// Returns a dtype and a shape for each result, as far as they are known, or nothing if even their number is not. It
// fails only for a call that would fail whatever the sizes that may vary.
std::vector<ValueInfo> infer_results(const Graph& graph, const Node& node);

// Returns what holds for a value that may be either.
ValueInfo either(const ValueInfo& a, const ValueInfo& b);

}  // namespace ndg::core

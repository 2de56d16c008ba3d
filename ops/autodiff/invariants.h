// Values that pass through a graph or a loop unchanged.
#pragma once

#include "ir/graph.h"

namespace ndg::core {

// Returns the source of each value: the value that identity ops pass on to it, or else the value itself.
ValueIds sources_of(const Graph& graph);

// Returns the positions of the carried values that a loop's body gives back unchanged, from last to first.
std::vector<size_t> invariants_of(const Node& loop);

// Makes the loop capture such a value, and neither carry nor give it.
void capture_invariant(Node& loop, size_t position);

}  // namespace ndg::core

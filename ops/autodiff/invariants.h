// Values that pass through a graph or a loop unchanged.
#pragma once

#include "ir/graph.h"

namespace ndg::core {

// For each value, the one that identities pass on as it, or else itself.
ValueIds sources_of(const Graph& graph);

// The places of the carried values that a loop's body gives back as it took them, from last to first.
std::vector<size_t> invariants_of(const Node& loop);

// Makes the loop capture one of those, and neither carry nor give it.
void capture_invariant(Node& loop, size_t position);

}  // namespace ndg::core

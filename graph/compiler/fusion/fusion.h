// In loop fusion, a chain of expression ops becomes one loop, with no arrays between them.
#pragma once

#include "ir/graph.h"
#include "ir/terms.h"

namespace ndg::core {

// A GPU also gains from loops with several results, as each loop is a launch and each array a trip to memory.
enum class Fusing : uint8_t { Chains, Widely };

// Fuses only nodes whose types are known, in regions too. A node joins its readers if it is pure and element-wise,
// they are all in one group, and it has that group's shape, so that nothing is computed twice. So does a
// reduction over trailing axes. A function of one reduction's result alone is computed with that reduction.
Graph fuse_expressions(Graph graph, Fusing fusing = Fusing::Chains);

// Has the loops of a backward pass compute cheap maps again, where that saves them memory or a trip to it.
void recompute_in_gradients(Graph& graph);

// Returns the loop of a Fused node's region, whose inputs are the formula's.
Loop trace_fused(const Graph& region, SizeBinding sizes);

}  // namespace ndg::core

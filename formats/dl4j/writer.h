#pragma once

#include "ir/graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::dl4j {

// Writes the zip that a graph was read from, with the weights, the updaters and the counts that it now has.
void write_graph(const Graph& graph, const Path& path);

// Returns a network as other runtimes take it: its inputs have their usual shapes, and it takes no masks or state.
Graph for_export(Graph graph);

}  // namespace ndg::core::dl4j

#pragma once

#include <filesystem>

#include "ir/graph.h"

namespace ndg::core::dl4j {

// Writes the zip that a graph was read from, with the weights, the updaters and the counts that it now has.
void write_graph(const Graph& graph, const std::filesystem::path& path);

// Returns a network as other runtimes take it: its inputs have their usual shapes, and it takes no masks or state.
Graph for_export(Graph graph);

}  // namespace ndg::core::dl4j

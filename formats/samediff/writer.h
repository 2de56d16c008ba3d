#pragma once

#include "ir/graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::samediff {

// Replaces the file only once the new one is whole. It returns what would keep ND4J from loading it, a line for each
// node or other cause.
std::vector<std::string> write_graph(const Graph& graph, const Path& path);
// Returns the same file, in memory.
std::string graph_to_bytes(const Graph& graph);

}  // namespace ndg::core::samediff

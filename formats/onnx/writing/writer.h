#pragma once

#include "ir/graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::onnx {

// Writes what the graph's outputs need, in standard ops. Whatever cannot be written is an error that names the node,
// and leaves any old file as it was.
void write_graph(const Graph& graph, const Path& path);

}  // namespace ndg::core::onnx

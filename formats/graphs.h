#pragma once

#include <string>

#include "formats/loaded_graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core {

// The content tells the format. `path` is empty for bytes that came from no file.
LoadedGraph read_graph(std::string bytes, const Path& path = {}, const ReadOptions& options = {});

// The name's ending chooses ONNX, DL4J's zip, the weights alone as safetensors, or else SameDiff. For SameDiff, the
// result says what would keep ND4J from loading the file.
std::vector<std::string> write_graph(const Graph& graph, const Path& path);

}  // namespace ndg::core

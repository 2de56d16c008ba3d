#pragma once

#include <filesystem>
#include <string>

#include "formats/loaded_graph.h"

namespace ndg::core {

// The content tells the format. `path` is empty for bytes that came from no file.
LoadedGraph read_graph(std::string bytes, const std::filesystem::path& path = {}, const ReadOptions& options = {});

// The name's ending chooses ONNX, DL4J's zip, the weights alone as safetensors, or else SameDiff. For SameDiff, the
// result says what would keep ND4J from loading the file.
std::vector<std::string> write_graph(const Graph& graph, const std::filesystem::path& path);

}  // namespace ndg::core

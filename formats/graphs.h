#pragma once

#include <filesystem>
#include <string>

#include "formats/loaded_graph.h"

namespace ndg::core {

// The content tells the format. `path` is empty for bytes that came from no file.
LoadedGraph read_graph(std::string bytes, const std::filesystem::path& path = {});

}  // namespace ndg::core

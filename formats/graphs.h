#pragma once

#include <filesystem>
#include <string>

#include "ir/graph.h"

namespace ndg::core {

// Tells the format by content. `path` is empty for bytes that came from no file.
Graph read_graph(std::string bytes, const std::filesystem::path& path = {});

}  // namespace ndg::core

#pragma once

#include <filesystem>
#include <string>

#include "formats/systemml/reader.h"

namespace ndg::core {

// Tells the format by content. `path` is empty for bytes that came from no file. Only a plan has files.
systemml::Plan read_graph(std::string bytes, const std::filesystem::path& path = {});

}  // namespace ndg::core

#pragma once

#include <filesystem>

namespace ndg::core {

// A module is a library that is loaded on first use. It lies beside the binary that holds the engine.
std::filesystem::path module_path(const char* file_name);

}  // namespace ndg::core

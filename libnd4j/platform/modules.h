#pragma once

#include <filesystem>
#include <string_view>

#include "libnd4j/error.h"

namespace ndg::core {

// A module is a library that is loaded on first use. It lies beside the binary that holds the engine.
std::filesystem::path module_path(const char* file_name);
// Loads a module, and gives what it exports under a name. Failing that, the error starts with `trouble`.
const void* module_export(const char* file_name, const char* symbol, Status status, std::string_view trouble);

}  // namespace ndg::core

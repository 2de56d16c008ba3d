// A module is a part of ndgraph that is built as a shared library of its own, and is loaded on first use. It lies
// beside the binary that holds the engine, and is known by a name such as "ndgraph_cuda".
#pragma once

#include <filesystem>
#include <string_view>

#include "libnd4j/error.h"

namespace ndg::core {

std::filesystem::path module_path(const char* name);
// Loads a module, and returns the address of a symbol that it exports. An error's message starts with `context`.
const void* module_export(const char* name, const char* symbol, Status status, std::string_view context);

}  // namespace ndg::core

// A module is a part of ndgraph that is built as a shared library of its own, and is loaded on first use. It lies
// beside the binary that holds the engine, and is known by a name such as "ndgraph_cuda".
#pragma once

#include <string_view>

#include "libnd4j/error.h"
#include "libnd4j/platform/path.h"

namespace ndg::core {

Path module_path(const char* name);
// Loads a module, and returns the address of a symbol that it exports. An error's message starts with `context`.
const void* module_export(const char* name, const char* symbol, Status status, std::string_view context);

}  // namespace ndg::core

// These read and write safetensors files: the length of a JSON header, the header, and then the elements of each array.
#pragma once

#include <string>
#include <string_view>

#include "graph/runtime/model.h"
#include "libnd4j/platform/path.h"

namespace ndg::core {

bool is_safetensors(std::string_view bytes);

// The arrays come in the order of their elements in the file.
NamedValues read_safetensors(std::string&& bytes);
// Replaces the file only once the new one is whole.
void write_safetensors(const Path& path, const NamedValues& arrays);

}  // namespace ndg::core

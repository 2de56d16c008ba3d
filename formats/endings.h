// The ending of a file's name says what the file holds.
#pragma once

#include <string>
#include <string_view>

#include "libnd4j/platform/path.h"

namespace ndg::core {

// Returns the ending in lower case, with its dot.
std::string ending_of(const Path& path);

// Fails if the name, or that of the file which it links to, ends as another format's names do. `own` is the usual
// ending of the format that is to be written, such as ".npy". An ending that says nothing, as ".bin" does, suits all.
void check_ending(const Path& path, std::string_view own);

}  // namespace ndg::core

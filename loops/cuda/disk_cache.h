// The disk cache keeps JIT-compiled kernels and tuning results from one process to the next.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "libnd4j/platform/path.h"

namespace ndg::core::cuda {

// Returns nothing if the cache is turned off.
std::optional<Path> cache_folder();

// Returns what make() gave for this key, in this process or another. An entry that cannot be read or written costs only
// time.
std::string cached_on_disk(const std::string& key, const char* extension, const std::function<std::string()>& make);

std::string digest(std::string_view bytes);

}  // namespace ndg::core::cuda

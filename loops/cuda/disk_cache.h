// What takes long to find for a GPU, kept from one process to the next.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace ndg::core::cuda {

// Nothing if the cache is turned off.
std::optional<std::filesystem::path> cache_folder();

// What make() gave for this key, in this process or another. An entry that cannot be read or written costs only time.
std::string cached_on_disk(const std::string& key, const char* extension, const std::function<std::string()>& make);

std::string digest(std::string_view bytes);

}  // namespace ndg::core::cuda

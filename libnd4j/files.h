#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace ndg::core {

std::string read_file(const std::filesystem::path& path);

// Writes the pieces one after another. The file at `path` is replaced only once the new one is whole.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

}  // namespace ndg::core

#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace ndg::core {

std::string read_file(const std::filesystem::path& path);

// Fills `destination` from a place in a file. Fails if the file ends first.
void read_file_part(const std::filesystem::path& path, int64_t offset, std::span<std::byte> destination);

// Gives the whole pages in a part of what read_file returned back to the system. They then read as zeros.
void discard_pages(std::string_view part);

// Writes the pieces one after another. The file at `path` is replaced only once the new one is whole.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

}  // namespace ndg::core

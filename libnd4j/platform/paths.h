// These calls ask the file system about a path. Only list_folder fails: to the others, a path that cannot be read
// does not exist.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace ndg::core {

bool path_exists(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);
// Returns nothing unless the path names a regular file, so a pipe has no size.
std::optional<uintmax_t> regular_file_size(const std::filesystem::path& path);

// Puts the working directory before a relative path.
std::filesystem::path absolute_path(const std::filesystem::path& path);
// Returns the absolute path with its symbolic links and dots resolved, or an empty path if the file does not exist.
std::filesystem::path real_path(const std::filesystem::path& path);

// Returns the paths in a folder, sorted by name.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);
// Creates the folders that lead to a file. A failure is left for the writing of the file to report.
void create_parent_folders(const std::filesystem::path& file);

}  // namespace ndg::core

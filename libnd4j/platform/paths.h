// These calls ask the file system about a path. Only list_folder fails: to the others, a path that cannot be read
// does not exist.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "libnd4j/platform/path.h"

namespace ndg::core {

bool path_exists(const Path& path);
bool is_folder(const Path& path);
// Returns nothing unless the path names a regular file, so a pipe has no size.
std::optional<uintmax_t> regular_file_size(const Path& path);

// Puts the working directory before a relative path.
Path absolute_path(const Path& path);
// Returns the absolute path with its symbolic links and dots resolved, or an empty path if the file does not exist.
Path real_path(const Path& path);
// Follows the symbolic links at `path`, and returns their target, which need not exist.
Path behind_links(Path path);

// Returns the paths in a folder, sorted by name.
std::vector<Path> list_folder(const Path& folder);
// Creates the folders that lead to a file. A failure is left for the writing of the file to report.
void create_parent_folders(const Path& file);

}  // namespace ndg::core

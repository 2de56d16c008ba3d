#include "libnd4j/platform/paths.h"

#include <algorithm>

#include "libnd4j/error.h"
#include "libnd4j/platform/system.h"

namespace ndg::core {

namespace fs = std::filesystem;

bool path_exists(const Path& path) {
  std::error_code ignored;
  return fs::exists(os::name_of(path), ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(os::name_of(path), ignored);
}

std::optional<uintmax_t> regular_file_size(const Path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(os::name_of(path), error);
  return error ? std::nullopt : std::optional(size);
}

Path absolute_path(const Path& path) {
  std::error_code ignored;
  return Path(fs::absolute(path.standard(), ignored));
}

Path real_path(const Path& path) {
  std::error_code ignored;
  return Path(fs::canonical(os::name_of(path), ignored));
}

Path behind_links(Path path) {
  constexpr int kMaxLinks = 40;
  std::error_code is_no_link;
  for (int followed = 0; followed < kMaxLinks; ++followed) {
    const Path next(fs::read_symlink(os::name_of(path), is_no_link));
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(os::name_of(folder), error), end; !error && entry != end; entry.increment(error))
    paths.push_back(folder / Path(entry->path().filename()));
  if (error) fail(Status::BadFile, "cannot list {}: {}", folder.string(), error.message());
  std::ranges::sort(paths);
  return paths;
}

void create_parent_folders(const Path& file) {
  std::error_code ignored;
  fs::create_directories(os::name_of(file).parent_path(), ignored);
}

}  // namespace ndg::core

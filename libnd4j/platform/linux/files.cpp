#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <string>

#include "libnd4j/platform/posix/posix.h"
#include "libnd4j/text.h"

namespace ndg::core::os {
namespace {

// Calls read(buffer, size) once for the size and again for the bytes, as the calls for extended attributes require.
template <typename Read>
std::string read_sized(const Read& read) {
  std::string bytes(std::max<ssize_t>(read(nullptr, 0), 0), '\0');
  bytes.resize(std::clamp<ssize_t>(read(bytes.data(), bytes.size()), 0, std::ssize(bytes)));
  return bytes;
}

}  // namespace

timespec modification_time(const struct stat& status) { return status.st_mtim; }

void read_ahead(int file, int64_t offset, int64_t bytes) { posix_fadvise(file, offset, bytes, POSIX_FADV_WILLNEED); }

// Access control lists are extended attributes too, and a new file may have inherited one from its folder.
bool copy_extended_attributes(int from, int to) {
  fremovexattr(to, "system.posix_acl_access");
  const std::string names = read_sized([&](char* buffer, size_t size) { return flistxattr(from, buffer, size); });
  return std::ranges::all_of(split(names, {"\0", 1}), [&](std::string_view listed) {
    const std::string name(listed);
    if (name.empty()) return true;
    const std::string value =
        read_sized([&](char* buffer, size_t size) { return fgetxattr(from, name.c_str(), buffer, size); });
    return fsetxattr(to, name.c_str(), value.data(), value.size(), 0) == 0;
  });
}

bool reserve_space(int file, off_t size) { return fallocate(file, FALLOC_FL_KEEP_SIZE, 0, size) == 0; }

}  // namespace ndg::core::os

#include <copyfile.h>
#include <fcntl.h>

#include <algorithm>

#include "libnd4j/platform/posix/posix.h"

namespace ndg::core::os {

timespec modification_time(const struct stat& status) { return status.st_mtimespec; }

void read_ahead(int file, int64_t offset, int64_t bytes) {
  radvisory part{.ra_offset = offset, .ra_count = static_cast<int>(std::min<int64_t>(bytes, INT32_MAX))};
  fcntl(file, F_RDADVISE, &part);
}

bool copy_extended_attributes(int from, int to) {
  return fcopyfile(from, to, nullptr, COPYFILE_XATTR | COPYFILE_ACL) == 0;
}

// The length counts from the end of the room that the file has already.
bool reserve_space(int file, off_t size) {
  struct stat status{};
  if (fstat(file, &status) != 0) return false;
  fstore_t more{};
  more.fst_flags = F_ALLOCATEALL;
  more.fst_posmode = F_PEOFPOSMODE;
  more.fst_length = size - status.st_size;
  return more.fst_length <= 0 || fcntl(file, F_PREALLOCATE, &more) == 0;
}

}  // namespace ndg::core::os

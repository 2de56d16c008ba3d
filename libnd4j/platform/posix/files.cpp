#include "libnd4j/platform/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "libnd4j/platform/posix/posix.h"
#include "libnd4j/platform/system.h"

namespace ndg::core {

os::Text os::from_utf8(std::string_view text) { return Text(text); }
std::string os::to_utf8(const Text& text) { return text; }

std::filesystem::path os::name_of(const Path& path) { return path.standard(); }

std::FILE* os::open_for_reading(const Path& path) { return std::fopen(path.standard().c_str(), "rbe"); }

std::optional<OpenFile::Version> OpenFile::query_version() const {
  struct stat status{};
  if (fstat(fileno(file_.get()), &status) != 0) return std::nullopt;
  const timespec written = os::modification_time(status);
  return Version{status.st_size, written.tv_sec, written.tv_nsec};
}

int64_t OpenFile::read_some(int64_t offset, std::span<std::byte> destination) const {
  const size_t wanted = std::min<size_t>(destination.size(), kMaxBytesAtOnce);
  ssize_t count = 0;
  do {
    count = pread(fileno(file_.get()), destination.data(), wanted, offset);
  } while (count < 0 && errno == EINTR);
  return count;
}

void OpenFile::read_ahead(int64_t offset, int64_t bytes) const { os::read_ahead(fileno(file_.get()), offset, bytes); }

}  // namespace ndg::core

#include "libnd4j/platform/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/platform/pages.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/replacement.h"

namespace ndg::core {
namespace {

using File = std::unique_ptr<std::FILE, CloseFile>;

void check_read(bool succeeded, const std::filesystem::path& path) {
  if (!succeeded) fail(Status::BadFile, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
}

}  // namespace

void discard_pages(std::string_view part) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t skipped = -reinterpret_cast<uintptr_t>(part.data()) % page;
  if (part.size() >= skipped + page)
    madvise(const_cast<char*>(part.data()) + skipped, (part.size() - skipped) / page * page, MADV_DONTNEED);
}

OpenFile::OpenFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")), opened_(version()) {}

OpenFile::Version OpenFile::version() const {
  struct stat status{};
  check_read(file_ != nullptr && fstat(fileno(file_.get()), &status) == 0, path_);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void OpenFile::read(int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(fileno(file_.get()), destination.data(), destination.size(), offset);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    check_read(count > 0, path_);
    destination = destination.subspan(count);
    offset += count;
  }
  if (version() != opened_) fail(Status::BadFile, "{} has been written to since it was loaded", path_.string());
  if (!destination.empty())
    fail(Status::BadFile, "{} is truncated: it ends before byte {}", path_.string(), offset + destination.size());
}

void OpenFile::read_ahead(int64_t offset, int64_t bytes) const {
  posix_fadvise(fileno(file_.get()), offset, bytes, POSIX_FADV_WILLNEED);
}

std::string read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  check_read(file != nullptr, path);
  std::string contents;
  contents.reserve(regular_file_size(path).value_or(0));
  prefer_huge_pages(contents.data(), contents.capacity());
  std::vector<char> chunk(1 << 17);
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get()))
    contents.append(chunk.data(), count);
  check_read(std::ferror(file.get()) == 0, path);
  return contents;
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces) {
  Replacement(path, pieces).commit();
}

}  // namespace ndg::core

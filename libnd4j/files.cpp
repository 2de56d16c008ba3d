#include "libnd4j/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <vector>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

using File = std::unique_ptr<std::FILE, CloseFile>;

void check(bool succeeded, std::string_view verb, const std::filesystem::path& path) {
  if (!succeeded)
    fail(Status::BadFile, "cannot {} {}: {}", verb, path.string(), std::generic_category().message(errno));
}

void write_pieces(std::FILE* file, std::span<const std::string_view> pieces, const std::filesystem::path& path) {
  for (std::string_view piece : pieces) {
    check(piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file) == piece.size(), "write", path);
  }
  check(std::fflush(file) == 0, "write", path);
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
  check(file_ != nullptr && fstat(fileno(file_.get()), &status) == 0, "read", path_);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void OpenFile::read(int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(fileno(file_.get()), destination.data(), destination.size(), offset);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    check(count > 0, "read", path_);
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
  check(file != nullptr, "read", path);
  std::string contents;
  std::error_code has_no_size;  // A pipe has none.
  const uintmax_t size = std::filesystem::file_size(path, has_no_size);
  if (!has_no_size) contents.reserve(size);
  std::vector<char> chunk(1 << 17);
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get()))
    contents.append(chunk.data(), count);
  check(std::ferror(file.get()) == 0, "read", path);
  return contents;
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) {
    // A pipe or a device is written to, since renaming onto it would replace it.
    const File stream(std::fopen(path.c_str(), "wbe"));
    check(stream != nullptr, "write", path);
    return write_pieces(stream.get(), pieces, path);
  }
  const std::filesystem::path target = std::filesystem::exists(path, ignored) ? std::filesystem::canonical(path) : path;
  const std::string partial = fmt::format("{}.{:08x}.partial", target.string(), std::random_device()());
  const File file(std::fopen(partial.c_str(), "wbxe"));
  check(file != nullptr, "write", path);
  try {
    write_pieces(file.get(), pieces, path);
    check(fsync(fileno(file.get())) == 0 && std::rename(partial.c_str(), target.c_str()) == 0, "write", path);
  } catch (...) {
    std::remove(partial.c_str());
    throw;
  }
}

}  // namespace ndg::core

#include "libnd4j/platform/files.h"

#include <cerrno>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/platform/pages.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/platform/replacement.h"
#include "libnd4j/platform/system.h"

namespace ndg::core {
namespace {

void check_read(bool succeeded, const Path& path) {
  if (!succeeded) fail(Status::BadFile, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
}

File open_file(const Path& path) {
  File file(os::open_for_reading(path));
  check_read(file != nullptr, path);
  return file;
}

}  // namespace

OpenFile::OpenFile(Path path) : path_(std::move(path)), file_(open_file(path_)), opened_(version()) {}

OpenFile::Version OpenFile::version() const {
  const std::optional<Version> found = query_version();
  check_read(found.has_value(), path_);
  return *found;
}

void OpenFile::read(int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const int64_t count = read_some(offset, destination);
    if (count == 0) break;
    check_read(count > 0, path_);
    destination = destination.subspan(count);
    offset += count;
  }
  if (version() != opened_) fail(Status::BadFile, "{} has been written to since it was loaded", path_.string());
  if (!destination.empty())
    fail(Status::BadFile, "{} is truncated: it ends before byte {}", path_.string(), offset + destination.size());
}

std::string read_file(const Path& path) {
  const File file = open_file(path);
  std::string contents;
  contents.reserve(regular_file_size(path).value_or(0));
  prefer_huge_pages(contents.data(), contents.capacity());
  std::vector<char> chunk(1 << 17);
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get()))
    contents.append(chunk.data(), count);
  check_read(std::ferror(file.get()) == 0, path);
  return contents;
}

void discard_pages(std::string_view part) {
  const size_t page = page_bytes();
  const size_t skipped = -reinterpret_cast<uintptr_t>(part.data()) % page;
  if (part.size() >= skipped + page)
    release_pages(const_cast<char*>(part.data()) + skipped, (part.size() - skipped) / page * page);
}

void write_file(const Path& path, std::span<const std::string_view> pieces) { Replacement(path, pieces).commit(); }

}  // namespace ndg::core

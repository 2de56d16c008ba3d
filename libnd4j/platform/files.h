#pragma once

#include <array>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "libnd4j/platform/path.h"

namespace ndg::core {

std::string read_file(const Path& path);

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// Some systems refuse to read or write 2 GiB in one call.
inline constexpr size_t kMaxBytesAtOnce = 1 << 30;

// An OpenFile stays readable if the file is renamed, replaced or deleted. Unlike a memory mapping, it cannot kill the
// process.
class OpenFile {
 public:
  explicit OpenFile(Path path);

  // Fails if the file ends first, or has been written to since it was opened.
  void read(int64_t offset, std::span<std::byte> destination) const;
  // Asks the system to bring a part into its own cache, without waiting.
  void read_ahead(int64_t offset, int64_t bytes) const;

 private:
  using Version = std::array<int64_t, 3>;
  Version version() const;
  // On failure there is none, and errno is set.
  std::optional<Version> query_version() const;
  // Returns the count of bytes, which is 0 at the end of the file. On failure it is negative, and errno is set.
  int64_t read_some(int64_t offset, std::span<std::byte> destination) const;

  Path path_;
  File file_;
  Version opened_;
};

// Gives the whole pages in a part of what read_file returned back to the system. What they then hold is undefined.
void discard_pages(std::string_view part);

// Writes the pieces one after another. The file at `path` is replaced only once the new one is whole.
void write_file(const Path& path, std::span<const std::string_view> pieces);

}  // namespace ndg::core

#pragma once

#include <array>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ndg::core {

std::string read_file(const std::filesystem::path& path);

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

// An OpenFile stays readable if the file is renamed, replaced or deleted. Unlike a memory mapping, it cannot kill the
// process.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);

  // Fails if the file ends first, or has been written to since it was opened.
  void read(int64_t offset, std::span<std::byte> destination) const;
  // Asks the system to bring a part into its own cache, without waiting.
  void read_ahead(int64_t offset, int64_t bytes) const;

 private:
  using Version = std::array<int64_t, 3>;
  Version version() const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  Version opened_;
};

// Gives the whole pages in a part of what read_file returned back to the system. They then read as zeros.
void discard_pages(std::string_view part);

// Writes the pieces one after another. The file at `path` is replaced only once the new one is whole.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

}  // namespace ndg::core

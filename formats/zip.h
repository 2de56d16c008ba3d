#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace ndg::core {

inline bool is_zip(std::string_view bytes) { return bytes.starts_with("PK"); }

using ZipEntries = std::vector<std::pair<std::string, std::string>>;  // Each is a name and its contents.

class ZipReader {
 public:
  // The bytes must outlive this.
  explicit ZipReader(std::string_view bytes);
  ~ZipReader();
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

  const std::vector<std::string>& names() const { return names_; }
  // Checks the entry's checksum.
  std::string read(size_t entry) const;
  uint64_t size_of(size_t entry) const;
  // Returns the year and the month in which it was written, as 202105.
  int month_of(size_t entry) const;
  // Returns an archive that Java's streams can read. It has some new entries, and then some of these as they are.
  std::string copy_with(const std::vector<size_t>& kept, const ZipEntries& added) const;

 private:
  struct Archive;

  std::unique_ptr<Archive> archive_;
  std::vector<std::string> names_;
};

// Returns an archive of uncompressed entries.
std::string make_zip(const ZipEntries& entries);

}  // namespace ndg::core

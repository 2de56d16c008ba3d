#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace ndg::core {

inline bool is_zip(std::string_view bytes) { return bytes.starts_with("PK"); }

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

 private:
  struct Archive;

  std::unique_ptr<Archive> archive_;
  std::vector<std::string> names_;
};

// Returns an archive of uncompressed entries, each a name and its contents.
std::string make_zip(const std::vector<std::pair<std::string, std::string>>& entries);

}  // namespace ndg::core

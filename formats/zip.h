// ZIP archives, as PKWARE's APPNOTE describes them, with ZIP64. Entries are stored or deflated.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ndg::core {

inline bool is_zip(std::string_view bytes) { return bytes.starts_with("PK"); }

using ZipEntries = std::vector<std::pair<std::string, std::string>>;  // Each is a name and its contents.

// This is what an archive says of an entry, apart from its name.
struct ZipRecord {
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t time = 0;  // This is MS-DOS's date and time.
  uint32_t checksum = 0;
  uint64_t packed_size = 0;
  uint64_t size = 0;
  uint64_t header_offset = 0;
};

class ZipReader {
 public:
  // The bytes must outlive this.
  explicit ZipReader(std::string_view bytes);

  const std::vector<std::string>& names() const { return names_; }
  // Checks the entry's checksum.
  std::string read(size_t entry) const;
  uint64_t size_of(size_t entry) const { return records_.at(entry).size; }
  // Returns the year and the month in which it was written, as 202105.
  int month_of(size_t entry) const;
  // Returns an archive that Java's streams can read. It has some new entries, and then some of these as they are.
  std::string copy_with(const std::vector<size_t>& kept, const ZipEntries& added) const;

 private:
  std::string_view packed_bytes(size_t entry) const;

  std::string_view bytes_;
  std::vector<std::string> names_;
  std::vector<ZipRecord> records_;
};

// Returns an archive of uncompressed entries.
std::string make_zip(const ZipEntries& entries);

}  // namespace ndg::core

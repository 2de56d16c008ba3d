#pragma once

#include <mutex>
#include <vector>

#include "libnd4j/memory/memory.h"
#include "libnd4j/platform/files.h"

namespace ndg::core {

// A FileTable reads each row of a table from its file when the row is first wanted. Most rows of an embedding never
// are.
class FileTable {
 public:
  FileTable(const Path& path, int64_t offset, int64_t rows, int64_t row_bytes)
      : file_(path), offset_(offset), row_bytes_(row_bytes), slots_(rows, kUnread) {
    file_.read_ahead(offset, rows * row_bytes);
  }

  int64_t rows() const { return std::ssize(slots_); }
  int64_t row_bytes() const { return row_bytes_; }

  void read(int64_t first_row, int64_t count, std::byte* destination) const;
  // Reads any wanted rows that are not yet in memory, and returns the block of all the rows read so far. `slots`
  // receives each wanted row's index in that block. A negative row counts from the end.
  const std::byte* fetch(std::span<const int64_t> wanted, int64_t* slots);

 private:
  static constexpr int64_t kUnread = -1;

  OpenFile file_;
  int64_t offset_;
  int64_t row_bytes_;
  std::mutex mutex_;
  std::vector<int64_t> slots_;
  Memory memory_;  // This has room for every row, but pages cost nothing until they are written.
  int64_t rows_read_ = 0;
};

}  // namespace ndg::core

#include "libnd4j/array/file_table.h"

namespace ndg::core {

void FileTable::read(int64_t first_row, int64_t count, std::byte* destination) const {
  file_.read(offset_ + first_row * row_bytes_, std::span(destination, count * row_bytes_));
}

const std::byte* FileTable::fetch(std::span<const int64_t> wanted, int64_t* slots) {
  const std::scoped_lock lock(mutex_);
  if (memory_.data() == nullptr) memory_ = Memory(Device::cpu(), rows() * row_bytes_);
  for (int64_t row : wanted) {
    if (row < 0) row += rows();
    if (slots_[row] == kUnread) {
      read(row, 1, memory_.data() + rows_read_ * row_bytes_);
      slots_[row] = rows_read_++;
    }
    *slots++ = slots_[row];
  }
  return memory_.data();
}

}  // namespace ndg::core

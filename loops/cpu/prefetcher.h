#pragma once

#include "loops/cpu/tile_kernels.h"

namespace ndg::core::cpu {

// A Prefetcher fetches the next tile's cache lines a few at a time, between the steps of this tile. Memory would
// otherwise lie idle while a tile is computed, and only one array would be read at a time.
class Prefetcher {
 public:
  // An address is an integer here, as the last tile's neighbour lies outside the array.
  void add(uintptr_t first, Block block, int64_t element_size) {
    if (block.is_packed()) block = {block.width * block.rows, 1, 1, 0};
    if (block.row_step == 1 && block.step > 1) block = {block.rows, block.width, 1, block.step};
    if (count_ == kMaxArrays || block.step != 1) return;
    const int64_t row_lines = ceil_divide(block.width * element_size, kCacheLine);
    const auto lines = static_cast<int>(row_lines * (block.row_step != 0 ? block.rows : 1));
    arrays_[count_++] = {first, 0, row_lines * kCacheLine, block.row_step * element_size, lines};
  }

  // Fetches one share of what is left.
  void fetch(int shares) {
    for (int i = 0; i < count_; ++i) {
      Lines lines = arrays_[i];
      for (int share = (lines.left + shares - 1) / shares; share > 0; --share, --lines.left) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const void*>(lines.row + lines.at), 0, kToSecondLevel);
        lines.at += kCacheLine;
        if (lines.at < lines.row_bytes) continue;
        lines.at = 0;
        lines.row += lines.row_stride;
      }
      arrays_[i] = lines;
    }
  }

 private:
  static constexpr int kMaxArrays = 12;
  static constexpr int kToSecondLevel = 2;

  struct Lines {
    uintptr_t row;
    int64_t at;
    int64_t row_bytes;
    int64_t row_stride;
    int left;
  };

  std::array<Lines, kMaxArrays> arrays_;
  int count_ = 0;
};

}  // namespace ndg::core::cpu

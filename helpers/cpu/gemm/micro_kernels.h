// The micro-kernels that SGEMM, the convolutions and attention share. They are compiled once for each instruction set,
// and a table holds those for this CPU.
#pragma once

#include "helpers/cpu/gemm/sgemm.h"

namespace ndg::core::helpers::cpu {

// A tile is a few rows of `a` times one panel.
struct Tile {
  const float* a;
  int64_t a_stride;
  const float* panel;
  int64_t depth;
  float* result;
  int64_t result_stride;
  bool adds = false;                   // The totals are added to what the result holds.
  const Epilogue* epilogue = nullptr;  // Its arrays start at the tile.
  // This is prefetched meanwhile, and moves on by `fetch_step` bytes for every two rows of the panel.
  const char* fetch = nullptr;
  int64_t fetch_step = 0;
};

struct MicroKernels {
  static constexpr int64_t kMaxRows = 12;

  int64_t width;
  int64_t max_rows;
  std::array<void (*)(const Tile&), kMaxRows + 1> whole;  // Entry i does i rows of a whole panel.
  void (*partial)(const Tile&, int64_t rows, int64_t columns);
  void (*finish)(const float* totals, int64_t totals_stride, float* result, int64_t stride, int64_t rows,
                 int64_t columns, const Epilogue&);

  void multiply(const Tile& tile, int64_t rows, int64_t columns) const {
    columns == width ? whole[rows](tile) : partial(tile, rows, columns);
  }
  // Returns the height of strips that share out some rows evenly.
  int64_t strip_height(int64_t rows) const {
    return rows <= max_rows ? rows : ceil_divide(rows, ceil_divide(rows, max_rows));
  }
};
const MicroKernels& micro_kernels();

// Returns a row stride, in elements, at which rows do not compete for the same few cache sets.
constexpr int64_t spread_stride(int64_t length) { return (ceil_divide(length, 16) | 1) * 16; }

// Returns the size of one core's L2 cache, within the range that the blocking is tuned for.
int64_t blocking_cache_bytes();

}  // namespace ndg::core::helpers::cpu

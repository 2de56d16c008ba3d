// The innermost product that the layer kernels share. It is compiled once for each instruction set, and they call the
// one for this CPU through a table.
#pragma once

#include "helpers/cpu/gemm/sgemm.h"

namespace ndg::core::helpers::cpu {

// A few rows of `a` times one panel.
struct Tile {
  const float* a;
  int64_t a_stride;
  const float* panel;
  int64_t depth;
  float* result;
  int64_t result_stride;
  bool adds = false;                   // To what the result holds.
  const Epilogue* epilogue = nullptr;  // Its arrays start at the tile.
  // Memory to fetch into the cache meanwhile, which moves on by `fetch_step` bytes for every two rows of the panel.
  const char* fetch = nullptr;
  int64_t fetch_step = 0;
};

struct TileKernels {
  static constexpr int64_t kMaxRows = 12;

  int64_t width;
  int64_t max_rows;
  std::array<void (*)(const Tile&), kMaxRows + 1> whole;  // By the number of rows, for all of a panel's columns.
  void (*partial)(const Tile&, int64_t rows, int64_t columns);
  void (*finish)(const float* totals, int64_t totals_stride, float* result, int64_t stride, int64_t rows,
                 int64_t columns, const Epilogue&);

  void multiply(const Tile& tile, int64_t rows, int64_t columns) const {
    columns == width ? whole[rows](tile) : partial(tile, rows, columns);
  }
  // The height of strips that share out some rows evenly.
  int64_t strip_height(int64_t rows) const {
    return rows <= max_rows ? rows : ceil_divide(rows, ceil_divide(rows, max_rows));
  }
};
const TileKernels& tile_kernels();

// A row stride, in elements, at which rows do not compete for the same few cache sets.
constexpr int64_t spread_stride(int64_t length) { return (ceil_divide(length, 16) | 1) * 16; }

// Of one core.
int64_t second_level_cache_bytes();

}  // namespace ndg::core::helpers::cpu

// The micro-kernels that multiply bytes. Each instruction multiplies a quad, which is four codes that are adjacent
// along the depth, so a panel has for each quad of the depth a row of one 32-bit word for each column.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ndg::core::helpers::cpu {

inline constexpr int64_t kMaxPanelWidth = 32;

// Without VNNI, two products are added in 16 bits, which saturates if the two weights come to more than 128. Such
// weights are halved, and a spilled row holds what they lack. Few rows of a trained network's weights need one.
struct SpilledRow {
  int64_t quad;
  std::array<int8_t, 4 * kMaxPanelWidth> codes;
};

struct Spill {
  std::vector<SpilledRow> rows;
  // Each two quads of the panel may be added in 16 bits too, which saves a quarter of the multiplications.
  bool joins_quads = false;
};

// A tile is a few rows of `a` times one panel. Its totals have a panel's width.
struct DotTile {
  const uint8_t* a;
  int64_t a_stride;
  const int8_t* panel;
  int64_t quads;
  const Spill* spill;  // This is null if the kernels do not saturate.
  int32_t* totals;
  // This is prefetched meanwhile, and moves on by `fetch_step` bytes for each quad.
  const int8_t* fetch;
  int64_t fetch_step;
};

// This describes one block of a row of activations that was rounded to int8.
struct RoundedBlock {
  float scale;
  int32_t negated_sum;
};

// This tile is for unsigned weights with a scale and a zero point for each block, beside activations that have a scale
// for each block too. Its totals are float32.
struct BlockTile {
  const int8_t* a;
  int64_t a_stride;
  const RoundedBlock* a_blocks;  // Each row has `blocks` of them.
  const uint8_t* panel;
  const float* scales;
  const uint8_t* zero_points;
  int64_t blocks;
  int64_t block_size;
  float* totals;
};

struct DotKernels {
  int64_t width;
  int64_t max_rows;        // `a` and the totals must have room for this many, however few are wanted.
  int64_t depth_multiple;  // Panels are padded with zeros to a multiple of this.
  bool takes_signed_a;
  bool saturates;
  void (*multiply)(const DotTile&, int64_t rows);

  int64_t max_block_rows;
  void (*multiply_nibble_blocks)(const BlockTile&, int64_t rows);
  void (*multiply_byte_blocks)(const BlockTile&, int64_t rows);  // This is null if it would not be exact.

  // If this is set, it must interleave the rows of `a` in pairs before they are multiplied, and a tile must start at an
  // even row.
  void (*pair_rows)(void* a, int64_t stride, int64_t rows, int64_t depth) = nullptr;

  // A thread calls these, if they are set, before and after its calls of `multiply`.
  void (*acquire_registers)() = nullptr;
  void (*release_registers)() = nullptr;
};
const DotKernels& dot_kernels();

}  // namespace ndg::core::helpers::cpu

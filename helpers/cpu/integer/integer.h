// The CPU's kernels for arrays of 8-bit codes. Their sums are exact, and wrap as int32 does.
#pragma once

#include "helpers/cpu/conv/geometry.h"
#include "helpers/cpu/integer/packed_codes.h"
#include "helpers/integer_epilogue.h"

namespace ndg::core::helpers::cpu {

// Says what becomes of the totals. The result is dense, with its columns or channels last.
struct IntegerEpilogue {
  const int32_t* bias;  // It has a value for each column, or is null.
  std::span<const IntegerStep> steps;
  std::byte* result;
  int64_t columns;
};

// These are some rows of one panel's totals. `offsets` has a number to add to each of the panel's columns.
struct TileOfTotals {
  const int32_t* totals;
  const int32_t* offsets;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};
// Applies the steps, and stores the results. The caller has put the bias into the offsets.
using FinishTile = void (*)(const TileOfTotals&, const IntegerEpilogue&);
FinishTile tile_finisher();

// This is a convolution of (input - its zero point) with (weights - theirs). A GEMM is one with a window of one pixel.
struct IntegerConv {
  const ConvGeometry& geometry;
  const uint8_t* input;
  DType input_dtype;
  int32_t input_zero_point;
  DType weights_dtype;
  const uint8_t* weights_zero_points;  // They are of the weights' dtype, one for each column, or null for zeros.
  IntegerEpilogue epilogue;
  int64_t first_row = 0;  // The rows of the result and of a residual count from here, as in a batch of GEMMs.
};
void convolve_codes(const IntegerConv& problem, const PackedCodes& weights);
// The weights are dense, of [window..., channels]. The geometry must suit convolve_depthwise_tiled.
void convolve_codes_depthwise(const IntegerConv& problem, const uint8_t* weights);

inline int32_t value_of(uint8_t code, DType dtype) { return dtype == DType::Int8 ? static_cast<int8_t>(code) : code; }

struct Quantization {
  float scale;
  uint8_t zero_point;
};
// Rounds to uint8 over the array's own range, which is widened to hold 0.
Quantization quantize_dynamically(const float* x, int64_t count, uint8_t* codes);

}  // namespace ndg::core::helpers::cpu

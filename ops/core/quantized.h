// The parts of linear quantisation that the core ops share with the dialects that quantise.
#pragma once

#include "ops/compose.h"

namespace ndg::core {

// Splits each byte along the last axis into codes of 1, 2, 4 or 8 bits, the lowest first. The result is uint8.
Var unpacked_codes(const Var& bytes, int64_t bits);

// Returns a scale or a zero point in a shape that broadcasts against `shape`. With a block size of 0, it is one number
// or a vector along the axis. Otherwise it has the same rank, and an element for each block along the axis.
Var spread_over(const Var& parameter, const Dims& shape, int64_t axis, const Dim& block_size);

// Gives x / scale, rounded to a whole number, plus the zero point, in that one's dtype. It saturates, and NaN gives 0.
// The dtype is int8 or uint8, the other two are float32, and all three broadcast.
inline Var quantize_to_bytes(const Var& x, const Var& scale, const Var& zero_point) {
  return invoke(ops::quantize_elements, {x, scale, zero_point});
}

// Tells whether quantized_gather can take codes along `axis` before it converts them. The attributes are its own, or
// those of dequantize.
bool gathers_codes(const Attributes& packing, int64_t rank, int64_t axis, int64_t quantized_axis);

}  // namespace ndg::core

// ONNX's quantised ops share these with ONNX Runtime's.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// Rounds real / scale to the nearest code of an integer or a small floating type, adds any zero point, and saturates.
Var to_codes(const Var& real, const Var& scale, const Var& zero_point, DType dtype);
// Returns x as uint8 over its own range, and then the scale and the zero point.
Vars quantize_dynamically(const Var& x);
// Brings exact int32 sums, whose unit is `scale`, to the codes of another scale and zero point.
Var requantize(const Var& totals, const Var& scale, const Var& result_scale, const Var& zero_point);
// The inputs are in the order of QLinearConv's.
Var quantized_linear_conv(const Inputs& x, const Call& call);

// These two turn each element along the last axis into `count` digits, the lowest first, and back. They give int64.
Var to_digits(const Var& x, int64_t radix, int64_t count);
Var from_digits(const Var& digits, int64_t radix, int64_t count);

void declare_gguf(Registry& registry);
void declare_packing(Registry& registry);

}  // namespace ndg::core::onnx

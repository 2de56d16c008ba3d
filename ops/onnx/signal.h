// ONNX's STFT shares this with ONNX Runtime's UnfoldTensor.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// Replaces an axis with two: the windows that fit along it, and the elements of each.
Var sliding_windows(const Var& x, int64_t axis, const Dim& size, const Dim& step);

}  // namespace ndg::core::onnx

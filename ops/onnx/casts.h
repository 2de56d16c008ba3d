#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// Does what cast() does, but a value past the range of an 8-bit float becomes its largest, and not NaN or an infinity.
Var saturating_cast(const Var& x, DType dtype);

}  // namespace ndg::core::onnx

// ONNX and safetensors store a dtype of fewer than 8 bits as a stream of bits, the lowest first.
#pragma once

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

int64_t stored_bytes(DType dtype, int64_t count);
// The stream must have stored_bytes for the shape.
NDArray unpack_bits(const uint8_t* next, DType dtype, const Shape& shape);
// An array of a wider dtype is only put in C order.
NDArray pack_bits(const NDArray& array);

}  // namespace ndg::core

// Lowers a matmul of strided, broadcast views to the strided-batched GEMM that kernels and libraries take.
#pragma once

#include <functional>

#include "helpers/problems.h"

namespace ndg::core::helpers {

// Multiplies the matrices in the last two axes, by calling `gemm` in the given dtype. The axes before them broadcast to
// the result's. An operand is copied only if its dtype or its strides do not suit a GEMM.
void matmul(Device device, const View& a, const View& b, const View& result, DType dtype,
            const std::function<void(const Gemm&)>& gemm);

// Does the same as one reduction loop, in the result's dtype.
void matmul_by_loop(Device device, const View& a, const View& b, const View& result);

}  // namespace ndg::core::helpers

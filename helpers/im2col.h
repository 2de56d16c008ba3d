// Convolution and pooling through an im2col view of the input. They take any device, dtype, strides and number of
// spatial axes, and so serve where a back end has no faster kernel.
#pragma once

#include <functional>

#include "helpers/problems.h"
#include "libnd4j/array/scalar.h"

namespace ndg::core::helpers {

// Tells whether oneDNN and cuDNN can take the problem. They have up to three spatial axes, and count in 32 bits.
bool fits_libraries(const Window& window, const Shape& input, const Shape& output);

// Returns a copy of the input with the window's padding written out.
Scratch padded(Device device, const Window& window, const View& input, DType dtype, Scalar value, bool is_nhwc = false);

using Matmul = std::function<void(const View& a, const View& b, const View& result)>;
void convolve_by_im2col(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
                        const View& output, const Matmul& matmul);

void pool_by_im2col(Device device, PoolKind kind, const Window& window, const View& input, const View& output);

}  // namespace ndg::core::helpers

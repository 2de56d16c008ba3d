#pragma once

#include "helpers/cuda/library_options.h"

namespace ndg::core::helpers {

// Multiplies the matrices in the last two axes. The axes before them broadcast to the result's, whose dtype is that of
// the arithmetic. Only CUDA has a method, and an epilogue needs a floating product of two matrices that are not empty.
void matmul(Device device, const View& a, const View& b, const View& result, const cuda::LibraryOptions& method = {});

}  // namespace ndg::core::helpers

// GEMM, convolution and pooling in float32 by oneDNN, which JIT-compiles a kernel for each shape. Those that return
// false have found no primitive for the problem, and have done nothing.
#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::onednn {

void gemm(const Gemm& problem);
bool convolve(const Convolution& convolution);

// oneDNN refuses or mishandles a window that is all padding.
bool has_no_empty_window(const Window& window);
bool pool(const Pooling& pooling);

}  // namespace ndg::core::helpers::onednn

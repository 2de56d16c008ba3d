// float32 work through oneDNN. Those that return false have found no primitive for the problem, and done nothing.
#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::onednn {

void multiply(const Gemm& product);
bool convolve(const Convolution& convolution);
bool pool(const Pooling& pooling);

}  // namespace ndg::core::helpers::onednn

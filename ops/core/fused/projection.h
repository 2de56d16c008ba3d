// fused_projection is a layer of a decoder around one product with weights: the RMS norm before it, and the bias and
// the activation, gate or residual after it. With few rows, each of those would cost as much as a launch.
#pragma once

#include "ops/registry.h"

namespace ndg::core::projection {

enum Input : uint8_t {
  X,
  // With a gain, which is a float32 vector, the rows of X are normed first.
  Gain,
  // This has a value for each column of the weights.
  Bias,
  // This has the result's shape, and is added last.
  Residual,
  // These are [depth, columns], and the columns of each follow those of the one before. If the op `is_gated`, the
  // activation of the first half of all the columns multiplies the second half, as in SwiGLU.
  Weights,
};

void declare(Registry& registry);

}  // namespace ndg::core::projection

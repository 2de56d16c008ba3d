// Convolution and pooling on CUDA, over [batch, channels, spatial...] views.
#pragma once

#include "helpers/cuda/libraries.h"

namespace ndg::core::helpers::cuda {

// Our sliding-window kernels are for small windows. They count in 32 bits, as cuDNN does.
inline constexpr int64_t kMaxWindowTaps = 256;
inline constexpr int64_t kMaxElements = 1 << 30;
inline constexpr int64_t kMaxStep = 1 << 20;

bool has_small_steps(const Window& window);

// Weights of a depthwise NHWC convolution are best kept in this order.
Axes filters_last(int rank);

// In these two the output is dense in NCHW, or is in NHWC, where it may be a slice of an image's channels. A depthwise
// convolution and a pool take our own kernels, and any other convolution takes cuDNN. What those refuse goes through
// im2col.
void convolve(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
              const LibraryOptions& options, const View& output);
void pool(Device device, PoolKind kind, const Window& window, const View& input, const View& output);

// `problem.output` holds the gradient that arrives. The arrays are dense, of one dtype and order, and within the limits
// above.
void max_pool_gradient(Device device, const Pooling& problem, bool channels_last, const View& gradient);

}  // namespace ndg::core::helpers::cuda

// Convolution and pooling on CUDA. Those that return false have no kernel for the problem, and have done nothing.
#pragma once

#include "helpers/cuda/libraries.h"

namespace ndg::core::helpers::cuda {

// Our own kernels are for small windows. They count in 32 bits, as cuDNN does.
inline constexpr int64_t kMaxWindowTaps = 256;
inline constexpr int64_t kMaxElements = 1 << 30;
inline constexpr int64_t kMaxStep = 1 << 20;
bool fits_sliding_window(const Window& window, const Shape& input, const Shape& output);

// In these the input is dense, and in the output's order.
bool pool(Device device, const Pooling& problem, bool channels_last);
// `problem.output` holds the gradient that arrives. It needs fits_sliding_window(), and float32.
void route_to_maxima(Device device, const Pooling& problem, bool channels_last, const View& gradient);

// Each channel has one filter of its own.
inline bool is_depthwise(int64_t groups, const Shape& weights) {
  return groups > 1 && weights[0] == groups && weights[1] == 1;
}
// The order in which the weights of such a convolution are best kept, if the channels are last.
Axes filters_last(int rank);
// It needs fits_sliding_window(), and returns false for an epilogue that it lacks.
bool convolve_depthwise(Device device, const Convolution& problem, const Epilogue& epilogue);

// It is written to `problem.weights`. The views may have any strides.
void find_weights_gradient(Device device, const Convolution& problem, const LibraryOptions& method);

}  // namespace ndg::core::helpers::cuda

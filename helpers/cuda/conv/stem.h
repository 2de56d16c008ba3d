// The convolution of an image of few channels, by the kernel of stem.cuh.
#pragma once

#include "helpers/epilogue.h"
#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

// The result is of `dtype`, and has up to kMaxElements.
bool fits_stem_kernel(DType dtype, const Window& window, const Shape& weights);

inline constexpr int64_t kStemChannels = 4;
inline constexpr int64_t kStemTapsInStep = 4;

// The input is float32 or of the output's dtype, with any strides. The output is in NHWC, with aligned pixels. The
// epilogue has at most a bias and an activation. The weights are [taps, pairs of filters, pairs of channels, 2 filters,
// 2 channels], with zeros up to the two counts above.
void precompile_stem(Device device, const Convolution& problem, const Activation& activation);
void convolve_stem(Device device, const Convolution& problem, const Epilogue& epilogue);

}  // namespace ndg::core::helpers::cuda

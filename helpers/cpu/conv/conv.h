// The CPU's own floating convolutions, pools and their gradients. All but the last take NHWC images.
#pragma once

#include "helpers/cpu/conv/geometry.h"
#include "helpers/cpu/gemm/sgemm.h"

namespace ndg::core::helpers::cpu {

// The weights are [groups, window..., channels of a group, filters of a group].
struct NhwcConv {
  const ConvGeometry& geometry;
  const float* input;
  const PackedWeights& weights;
  float* result;
  Epilogue epilogue;
};
void convolve_implicit_gemm(const NhwcConv& problem);
// This is a 1 x 1 convolution of a dense input, which is first multiplied by a gate of [examples, channels].
void convolve_gated(const NhwcConv& problem, const float* gate);

// Tells whether Winograd's F(4x4, 3x3) takes this convolution, and is the faster.
bool suits_winograd(const ConvGeometry& geometry, const PackedWeights& weights);
// Tells whether all the weights are short binary fractions, as those that count or filter are. A direct convolution is
// then often exact, which Winograd's never is.
bool gives_exact_totals(const PackedWeights& weights);
void convolve_winograd(const NhwcConv& problem);

// Each channel has one filter. The weights are one group, of [window..., channels].
void convolve_depthwise_nhwc(const NhwcConv& problem);
// This is the faster, for the small windows over one or two axes that it suits.
bool suits_depthwise_tiles(const ConvGeometry& geometry);
void convolve_depthwise_tiled(const NhwcConv& problem);

void pool_nhwc(PoolKind kind, const ConvGeometry& geometry, const float* input, float* result);
void max_pool_codes_nhwc(DType dtype, const ConvGeometry& geometry, const uint8_t* input, uint8_t* result);
// The input is dense, and its gradient has the same layout. The first of a window's maxima gets the whole gradient.
void max_pool_gradient_nhwc(const ConvGeometry& geometry, const float* input, const float* upstream, float* gradient);
// The gradient is dense. The weights are one group, of [filters, window... channels].
void conv_input_gradient_nhwc(const ConvGeometry& geometry, const PackedWeights& weights, const float* upstream,
                              float* gradient);

// Each channel of a dense NCHW image has filters of its own, and the window moves by 1 over two axes.
void convolve_depthwise_nchw(const Convolution& convolution);

}  // namespace ndg::core::helpers::cpu

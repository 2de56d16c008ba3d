// The entries for a fused convolution on CUDA, and what they share. All work in NHWC, which the tensor cores want.
#pragma once

#include <ranges>

#include "graph/backends/cuda/limits.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cuda_backend {

// They are tried in this order, and then cuDNN.
void add_depthwise_kernels(KernelTable& table);
void add_stem_kernel(KernelTable& table);
void add_narrow_conv_kernel(KernelTable& table);
void add_conv_gemm_kernels(KernelTable& table);

// Our kernels count in 32 bits, and apply a bias, a residual and an activation.
inline bool suits_own_conv_kernels(const NodeView& node) {
  const Call& call = node.call;
  return uses_tensor_cores(node) && node.has_only(node.dtype()) && !call.has_input(fused::Scale) &&
         !call.has_input(fused::Shift) && !call.has_input(fused::kGate) && !gives_probabilities(node) &&
         max(product(call.input(fused::X).shape), product(call.sizes("shape"))) <= helpers::cuda::kMaxElements;
}

inline Shape weights_shape(const NodeView& node) { return to_shape(node.call.input(fused::Weights).shape); }

// The node's own result may be a view of this.
inline Shape conv_result_shape(const NodeView& node) {
  return result_shape(conv_window(node.call), to_shape(node.call.input(fused::X).shape), weights_shape(node)[0]);
}

// Sees an image that needs no padding as [examples, windows..., the elements of a window...]. The channels and the taps
// come as they do in `order`, an order of the image's axes.
inline NDArray windows_of(const NDArray& image, const helpers::Window& window, const Axes& order) {
  const Shape windows = result_shape(window, image.shape(), 1);
  Shape shape = {windows[0]};
  Strides strides = {image.strides()[0]};
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    shape.push_back(windows[axis + 2]);
    strides.push_back(image.strides()[axis + 2] * window.strides[axis]);
  }
  for (const int64_t axis : order | std::views::drop(1)) {
    shape.push_back(axis == 1 ? image.shape()[1] : window.size[axis - 2]);
    strides.push_back(image.strides()[axis] * (axis == 1 ? 1 : window.dilations[axis - 2]));
  }
  return image.view(shape, strides);
}

}  // namespace ndg::core::cuda_backend

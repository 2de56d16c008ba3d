// The entries for a fused convolution on CUDA, and what they share. All work in NHWC, which the tensor cores want.
#pragma once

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

}  // namespace ndg::core::cuda_backend

// What NVIDIA's libraries and our CUDA kernels take, and what a precision lets them do.
#pragma once

#include "graph/backends/common/fused_operands.h"
#include "helpers/cuda/architectures.h"
#include "helpers/cuda/conv/conv.h"
#include "ops/axes.h"

namespace ndg::core::cuda_backend {

inline constexpr int64_t kMaxImageRank = 5;

inline bool is_single_or_half(DType dtype) { return dtype == DType::Float32 || is_half(dtype); }

inline bool may_round_more(const CompileOptions& options) { return options.precision != Precision::Float32; }

// Returns the dtype in which the operands of a GEMM or a convolution are kept.
inline DType storage_type(const CompileOptions& options, DType declared) {
  if (declared != DType::Float32) return declared;
  if (options.precision == Precision::Float16 || options.precision == Precision::Float8) return DType::Float16;
  return options.precision == Precision::BFloat16 ? DType::BFloat16 : declared;
}

// A float32 sigmoid is left to a loop, since its probabilities would lose their distance from 1 in a half type.
inline bool gives_probabilities(const NodeView& node) {
  return node.dtype() == DType::Float32 && fused::activation_of(node.call).kind == helpers::Activation::Kind::Sigmoid;
}

inline bool uses_tensor_cores(const NodeView& node) {
  return is_half(node.dtype()) || (node.dtype() == DType::Float32 && may_round_more(node.options));
}

inline helpers::cuda::LibraryOptions library_options(const CompileOptions& options) {
  const bool has_tf32 = cuda_driver(options.device).architecture() >= helpers::cuda::kAmpere;
  return {{},
          may_round_more(options) && has_tf32,
          options.tunes ? helpers::cuda::tuner_for(options.device) : helpers::cuda::Tuner()};
}

// The libraries have only the tanh form of GELU, which then stands in for the exact one.
inline helpers::Activation library_activation(helpers::Activation activation) {
  if (activation.kind == helpers::Activation::Kind::GeluErf) activation.kind = helpers::Activation::Kind::GeluTanh;
  return activation;
}

inline helpers::Activation library_activation(const NodeView& node) {
  return library_activation(fused::activation_of(node.call));
}

// NVIDIA's ReLU may turn NaN into 0 and its GELU is approximate, which only a lower precision excuses. The libraries
// add a residual before a bias, and their float32 totals hide that only from a half type.
inline bool libraries_take_epilogue(const NodeView& node) {
  const Call& call = node.call;
  if (call.has_input(fused::Scale) || call.has_input(fused::Shift)) return false;
  const helpers::Activation activation = library_activation(node);
  if (may_round_more(node.options)) return helpers::cuda::libraries_take(activation);
  const bool reorders =
      node.dtype() == DType::Float32 && call.has_input(fused::Bias) && call.has_input(fused::Residual);
  return activation.is_none() && !reorders;
}

inline Dims window_attribute(const Call& call, const char* name) {
  return per_axis(call, name, call.input(0).rank() - 2, 0);
}

// The kernels for the gradients of windows count in 32 bits.
inline bool fits_gradient_kernels(const NodeView& node) {
  const auto is_small = [](const Dim& size) { return size < helpers::cuda::kMaxStep; };
  return is_single_or_half(node.dtype()) && node.has_only(node.dtype()) && node.call.input(0).rank() <= kMaxImageRank &&
         std::ranges::all_of(std::array{"strides", "dilations", "pads_before", "pads_after"}, [&](const char* name) {
           return std::ranges::all_of(window_attribute(node.call, name), is_small);
         });
}

}  // namespace ndg::core::cuda_backend

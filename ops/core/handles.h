// Typed handles of the core ops that passes match and back ends implement. A declaration claims one with known_as(), so
// the compiler never spells an op's name, and a misspelt handle does not compile.
#pragma once

#include "ir/traits.h"

namespace ndg::core::ops {

// NOLINTBEGIN(readability-identifier-naming): a handle is written as ops are, such as ops::add.
enum class Handle : uint8_t {
  // Arithmetic on two arrays.
  add,
  subtract,
  multiply,
  divide,
  real_divide,
  squared_difference,

  // Arithmetic on an array and the attribute `scalar`.
  add_scalar,
  subtract_scalar,
  subtract_from_scalar,
  multiply_scalar,
  divide_scalar,
  divide_into_scalar,
  max_scalar,
  min_scalar,
  pow_scalar,

  // Other element-wise ops.
  cast,
  clip,
  cube,
  dequantize_elements,
  erf,
  exp,
  fill,
  is_finite,
  is_nan,
  log,
  negate,
  quantize_elements,
  reciprocal,
  rsqrt,
  sqrt,
  square,
  where,

  // Activations.
  gelu_erf,
  gelu_tanh,
  hard_swish,
  leaky_relu,
  sigmoid,
  swish,
  tanh,

  // Reductions and norms.
  reduce_all,
  reduce_max,
  reduce_mean,
  reduce_prod,
  reduce_sum,
  reduce_variance,
  softmax,
  log_softmax,
  normalize,
  layer_norm,
  rms_norm,

  // Views, the list of sizes that shape arithmetic starts from, and the range that indices do.
  broadcast_to,
  identity,
  narrow,
  permute,
  reshape,
  integer_list,
  iota,

  // Every back end has a kernel for each of these.
  argsort,
  average_pool,
  check_labels,
  cholesky,
  concat,
  contiguous,
  convolution,
  eigh,
  fft,
  lu,
  matrix_product,
  max_pool,
  put,
  qr,
  running_sum,
  searchsorted,
  solve,
  svd,
  take,
  tree_ensemble,
  triangular_solve,
  weighted_take,

  // These are composites, for which a back end may have a kernel.
  cached_attention,
  choose_token,
  convolution_input_gradient,
  convolution_weights_gradient,
  max_pool_gradient,
  dequantize,
  quantize_dynamically,
  quantized_conv,
  quantized_gather,
  quantized_matmul,
  fused_attention,
  fused_attention_gradient,
  fused_conv,
  fused_conv_mean,
  fused_integer_conv,
  fused_integer_matmul,
  fused_interpolation,
  fused_matmul,
  fused_norm,
  fused_projection,
  fused_scaled_matmul,

  Count,
};
// NOLINTEND(readability-identifier-naming)

using enum Handle;

}  // namespace ndg::core::ops

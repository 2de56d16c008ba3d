// The passes make fused ops, for back ends that have kernels for them. Each is an internal composite, whose body is its
// meaning: the interpreter runs that, and tests compare the kernels with it.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core::fused {

// fused_matmul and fused_conv take these inputs, and apply an epilogue as helpers::Epilogue describes it.
enum Input : uint8_t { X, Weights, Bias, Scale, Shift, Residual, InputCount };
// fused_conv may take a gate after those, as squeeze-and-excitation makes. It is [examples, channels, 1...], and X is
// multiplied by it first.
inline constexpr size_t kGate = InputCount;

// The totals lie in memory as those of the plain op do, in NHWC for a convolution. The result may see them under
// another shape, and `order` lists its axes as they lie there.
NamedAttributes epilogue_attributes(const helpers::Activation& activation, const Dims& shape, const Axes& order);
NamedAttributes activation_attributes(const helpers::Activation& activation);
helpers::Activation activation_of(const Attributes& attributes);
Var activated(const Var& x, const helpers::Activation& activation);

}  // namespace ndg::core::fused

// fused_integer_matmul and fused_integer_conv are quantized_matmul and quantized_conv with a list of steps after them.
#pragma once

#include "helpers/integer_epilogue.h"
#include "ops/registry.h"

namespace ndg::core::fused_integer {

// The plain ops take the first four. The bias is int32, and the steps' operands follow it in their order.
enum Input : uint8_t { X, Weights, XZeroPoint, WeightsZeroPoint, Bias, FirstOperand };

// At most one step is an activation. A matmul's result may see its totals under another shape, with the same last size.
NamedAttributes attributes_of(const helpers::IntegerSteps& steps, const Dims& shape);
// A call of a plain op has none.
helpers::IntegerSteps steps_of(const Call& call);

// These say what the kernels take. The factors are bytes. The input has one zero point, and the weights one, or one for
// each column.
bool has_plain_codes(const Call& call);
bool is_plain_matmul(const Call& call);

void declare(Registry& registry);

}  // namespace ndg::core::fused_integer

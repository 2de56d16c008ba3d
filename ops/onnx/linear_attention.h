// ONNX's stateful layers share these with ONNX Runtime's.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// All but the state are [batch, time, heads, features]. Each has as many heads as the state, or a divisor of that, but
// the queries may have a multiple. The decay is a logarithm, and it and the rate may have one feature, or be absent.
struct LinearRecurrence {
  Var queries;
  Var keys;
  Var values;
  Var state;  // This is [batch, heads, key features, value features]. If it is absent, it starts as zeros.
  Var decay;
  Var rate;
};

// Returns the outputs as [batch, time, heads, features], the last state, and the state after each step if that is
// wanted. It reads the attributes `update_rule` and `scale`.
Vars run_linear_attention(const LinearRecurrence& given, const Call& call, bool keeps_states = false);

}  // namespace ndg::core::onnx

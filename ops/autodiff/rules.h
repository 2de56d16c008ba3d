// The gradients that are not derived from their ops' bodies.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core::rules {

// This rule serves an op that only copies or broadcasts its input.
Var unchanged(const Backward& at, size_t input);
Var reshape(const Backward& at, size_t input);
Var permute(const Backward& at, size_t input);
Var narrow(const Backward& at, size_t input);
Vars concat(const Backward& at);
Var take(const Backward& at, size_t input);
Var put(const Backward& at, size_t input);
Var running_sum(const Backward& at, size_t input);
Var matrix_product(const Backward& at, size_t input);

// These three work from the result, so that the input need not be kept and the op can stay in a fused op's epilogue.
Var sigmoid(const Backward& at, size_t input);
Var tanh(const Backward& at, size_t input);
Var softmax(const Backward& at, size_t input);

// A derived gradient would be a half at the kink. These rules give 0 there, as ND4J and PyTorch do.
Var relu(const Backward& at, size_t input);
Var relu6(const Backward& at, size_t input);

Var solve(const Backward& at, size_t input);
Var triangular_solve(const Backward& at, size_t input);
Var cholesky(const Backward& at, size_t input);
Var lu(const Backward& at, size_t input);
Var qr(const Backward& at, size_t input);
Var svd(const Backward& at, size_t input);
Var eigh(const Backward& at, size_t input);
Var sqrtm(const Backward& at, size_t input);

Var convolution(const Backward& at, size_t input);
Var max_pool(const Backward& at, size_t input);
Var average_pool(const Backward& at, size_t input);

}  // namespace ndg::core::rules

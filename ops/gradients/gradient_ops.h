// The ops that gradient graphs are made of. They are in no registry, and last as long as the process.
//
// A graph is differentiated before its dtypes are known. So a gradient that is not floating stands for none at all, and
// tracing drops whatever only such gradients reach.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// The vector-Jacobian product. It takes the op's attributes, an input for each of `wanted`, and then the gradients of
// the op's outputs, which may be absent. It gives the gradient of each wanted input.
const OpDecl& gradient_of(const OpDecl& op, const std::vector<bool>& wanted, size_t outputs);

// Of any number of gradients.
const OpDecl& gradient_sum();
// From a value and its gradient, which may be absent or none.
const OpDecl& gradient_or_zeros();
// From a value and a caller's gradient for it, or ones if that is absent.
const OpDecl& gradient_seed();
// Fails if any of the gradients that it is given is not none.
const OpDecl& missing_gradient();

// Whether the first of its samples has a gradient.
bool is_differentiable(const OpDecl& op);

}  // namespace ndg::core

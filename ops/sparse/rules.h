// How ops work on sparse matrices, where their bodies do not say.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core::sparse_rules {

// This rule serves an op that gives its input, if the shape is to stay.
Values unchanged(const SparseCall& at);
Values reshape(const SparseCall& at);
Values permute(const SparseCall& at);
Values narrow(const SparseCall& at);
Values take(const SparseCall& at);
Values concat(const SparseCall& at);
Values diagonal(const SparseCall& at);
Values zeros_like(const SparseCall& at);

Values matrix_product(const SparseCall& at);

// This rule serves an op that takes a gradient and then its state. Only the state at the gradient's entries changes.
Values update(const SparseCall& at);

// This rule serves any expression that keeps zeros, or reduces.
Values expression(const SparseCall& at);

}  // namespace ndg::core::sparse_rules

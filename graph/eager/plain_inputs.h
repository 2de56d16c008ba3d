// A caller may give a plain number as an input.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// Returns the declared input that a given one is, or null if that stands for an attribute.
const InputSpec* spec_of(const OpDecl& op, const Binding& binding, size_t given);
// Tells whether a number there follows the dtypes of the arrays beside it. An index or an attribute keeps its own.
bool takes_data(const OpDecl& op, const Binding& binding, size_t given);

// Returns a scalar for an input of `op`. Each thread keeps its recent ones, so that a loop on a GPU uploads each only
// once.
NDArray scalar_for(const OpDecl& op, const Scalar& number, DType dtype);

}  // namespace ndg::core

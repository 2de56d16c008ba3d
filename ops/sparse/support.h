// What sparse rules are written with.
#pragma once

#include "helpers/sparse/conversion.h"
#include "ir/sparse_call.h"

namespace ndg::core {

namespace sparse = helpers::sparse;
using sparse::ArrayMath;

// Runs an op by name, and returns its first result.
Value run_named(const SparseCall& at, std::string_view op, const Values& inputs,
                const NamedAttributes& attributes = {});
// Returns the type that the first result would have for dense inputs, and makes the same checks.
Type result_type(const SparseCall& at);
[[noreturn]] void refuse_sparse(const SparseCall& at, std::string_view reason);

// Each returns the value itself if that already has the wanted form.
NDArray as_dense(const ArrayMath& on, const Value& value);
SparseMatrix as_sparse(const ArrayMath& on, const Value& value, SparseFormat format);

// Multiplies two matrices, of which just one is sparse. The result has a block for each line in which that one has
// entries.
SparseMatrix product_in_blocks(const ArrayMath& on, const Value& a, const Value& b);

}  // namespace ndg::core

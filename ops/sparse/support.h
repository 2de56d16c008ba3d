// What sparse rules are written with.
#pragma once

#include "helpers/sparse/conversion.h"
#include "ir/sparse_call.h"

namespace ndg::core {

namespace sparse = helpers::sparse;
using sparse::ArrayMath;

// The first result of an op by name.
Value run_named(const SparseCall& at, std::string_view op, const Values& inputs,
                const NamedAttributes& attributes = {});
// That of the first result for arrays of the same types, whose checks it makes too.
Type result_type(const SparseCall& at);
[[noreturn]] void refuse_sparse(const SparseCall& at, std::string_view reason);

// Each gives a value that is so already as it is.
NDArray as_dense(const ArrayMath& on, const Value& value);
SparseMatrix as_sparse(const ArrayMath& on, const Value& value, SparseFormat format);

// Of matrices, of which just one is sparse. It has a block for each line in which that one has entries.
SparseMatrix product_in_blocks(const ArrayMath& on, const Value& a, const Value& b);

}  // namespace ndg::core

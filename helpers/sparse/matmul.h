// These matmuls have a sparse left operand. For a sparse right operand, transpose all three matrices.
#pragma once

#include "helpers/sparse/array_math.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core::helpers::sparse {

NDArray multiply(const ArrayMath& on, const SparseMatrix& a, const NDArray& b);
// Does the same, but gives a sparse result with a block for each row of `a` that has entries.
SparseMatrix multiply_into_blocks(const ArrayMath& on, const SparseMatrix& a, const NDArray& b);
// The result is CSC if both are by columns, and else CSR.
SparseMatrix multiply(const ArrayMath& on, const SparseMatrix& a, const SparseMatrix& b);

}  // namespace ndg::core::helpers::sparse

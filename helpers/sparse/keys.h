// An entry's key is line * line_length + index, and a block's key is its line. So in any format, a matrix is a list of
// rising keys and their values.
#pragma once

#include "helpers/sparse/array_math.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core::helpers::sparse {

// These three return int64 vectors. The first two do not take block formats.
NDArray line_of_each(const ArrayMath& on, const SparseMatrix& matrix);
NDArray coordinates_along(const ArrayMath& on, const SparseMatrix& matrix, int64_t axis);
NDArray keys_of(const ArrayMath& on, const SparseMatrix& matrix);

NDArray distinct(const ArrayMath& on, const NDArray& keys);

// The keys must be in range, and the values C-contiguous.
SparseMatrix from_rising_keys(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& keys,
                              const NDArray& values);
// The keys may come in any order, and the values of a repeated key are added.
SparseMatrix from_keys(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& keys,
                       const NDArray& values);

// Gives matrices of one format and shape the union of their patterns, with zeros where only the others have entries.
std::vector<SparseMatrix> on_common_pattern(const ArrayMath& on, std::vector<SparseMatrix> matrices);
// Blocks are left as they are.
SparseMatrix without_zeros(const ArrayMath& on, const SparseMatrix& matrix);

void check_entry_count(int64_t count);

}  // namespace ndg::core::helpers::sparse

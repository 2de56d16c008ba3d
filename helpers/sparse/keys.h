// A key numbers an entry line by line, or is a block's line. So in any format, a matrix is rising keys and their
// values.
#pragma once

#include "helpers/sparse/array_math.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core::helpers::sparse {

// These three are int64 vectors. The first two are not for blocks.
NDArray line_of_each(const ArrayMath& on, const SparseMatrix& matrix);
NDArray coordinates_along(const ArrayMath& on, const SparseMatrix& matrix, int64_t axis);
NDArray keys_of(const ArrayMath& on, const SparseMatrix& matrix);

NDArray distinct(const ArrayMath& on, const NDArray& keys);

// The keys must be in range, and the values C-contiguous.
SparseMatrix from_rising_keys(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& keys,
                              const NDArray& values);
// In any order. The values of a repeated key are added.
SparseMatrix from_keys(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& keys,
                       const NDArray& values);

// Matrices of one format and shape, each with zeros where only others have entries.
std::vector<SparseMatrix> on_common_pattern(const ArrayMath& on, std::vector<SparseMatrix> matrices);
// Blocks are left as they are.
SparseMatrix without_zeros(const ArrayMath& on, const SparseMatrix& matrix);

void check_entry_count(int64_t count);

}  // namespace ndg::core::helpers::sparse

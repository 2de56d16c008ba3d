// Matrices from a caller's arrays, which are checked on the host and copied.
#pragma once

#include "helpers/sparse/array_math.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core::helpers::sparse {

// In both, indices may come in any order, and the values of repeated ones are added.
SparseMatrix from_parts(SparseFormat format, const Shape& shape, const NDArray& values, const NDArray& indices,
                        const std::optional<NDArray>& offsets);
SparseMatrix from_coordinates(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& values,
                              const NDArray& rows, const NDArray& columns);

}  // namespace ndg::core::helpers::sparse

// These functions make matrices from a caller's arrays, which are checked on the host and copied.
#pragma once

#include "helpers/sparse/array_math.h"
#include "libnd4j/array/sparse_matrix.h"

namespace ndg::core::helpers::sparse {

// The indices may come in any order, and the values of repeated indices are added.
SparseMatrix from_parts(SparseFormat format, const Shape& shape, const NDArray& values, const NDArray& indices,
                        const std::optional<NDArray>& offsets);
SparseMatrix from_coordinates(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& values,
                              const NDArray& rows, const NDArray& columns);

}  // namespace ndg::core::helpers::sparse

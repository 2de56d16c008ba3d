// Between the sparse formats, and to and from arrays.
#pragma once

#include "helpers/sparse/keys.h"

namespace ndg::core::helpers::sparse {

SparseMatrix converted(const ArrayMath& on, const SparseMatrix& matrix, SparseFormat format);
inline SparseMatrix compressed(const ArrayMath& on, const SparseMatrix& matrix) {
  return converted(on, matrix, matrix.format.compressed());
}
SparseMatrix from_dense(const ArrayMath& on, const NDArray& array, SparseFormat format);
NDArray to_dense(const ArrayMath& on, const SparseMatrix& matrix);

// The elements of an array where a matrix has entries. The array broadcasts to the matrix, and the result to its
// values.
NDArray at_entries(const ArrayMath& on, const NDArray& array, const SparseMatrix& pattern);
// The same, as a view of the shape of the values.
NDArray whole_at_entries(const ArrayMath& on, const NDArray& array, const SparseMatrix& pattern);
// Writes the entries over those elements of a C-contiguous array of the same shape.
void write_entries(const ArrayMath& on, const SparseMatrix& matrix, const NDArray& target);

// With size 1 along any axis that only repeats its elements.
NDArray unstretched(const NDArray& array);

}  // namespace ndg::core::helpers::sparse

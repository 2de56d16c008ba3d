// These functions convert between the sparse formats, and to and from dense arrays.
#pragma once

#include "helpers/sparse/keys.h"

namespace ndg::core::helpers::sparse {

SparseMatrix converted(const ArrayMath& on, const SparseMatrix& matrix, SparseFormat format);
inline SparseMatrix compressed(const ArrayMath& on, const SparseMatrix& matrix) {
  return converted(on, matrix, matrix.format.compressed());
}
SparseMatrix from_dense(const ArrayMath& on, const NDArray& array, SparseFormat format);
NDArray to_dense(const ArrayMath& on, const SparseMatrix& matrix);

// Gathers the elements of an array where a matrix has entries. The array broadcasts to the matrix, and the result to
// the matrix's values.
NDArray at_entries(const ArrayMath& on, const NDArray& array, const SparseMatrix& pattern);
// Does the same, and broadcasts the result to the shape of the values.
NDArray whole_at_entries(const ArrayMath& on, const NDArray& array, const SparseMatrix& pattern);
// Writes the entries over those elements of a C-contiguous array of the same shape.
void write_entries(const ArrayMath& on, const SparseMatrix& matrix, const NDArray& target);

// Undoes broadcasting: each axis of stride 0 gets size 1.
NDArray unstretched(const NDArray& array);

}  // namespace ndg::core::helpers::sparse

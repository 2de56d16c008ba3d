// This file has stacks of matrices as LAPACK and cuSOLVER take them, and the steps that both devices' factorisations
// share.
#pragma once

#include <algorithm>
#include <span>

#include "libnd4j/array/view.h"
#include "loops/formula.h"

namespace ndg::core::helpers {

// Each matrix is in column-major order, and of float32 or float64.
class ColumnMajorStack : public Scratch {
 public:
  ColumnMajorStack(Device device, DType element_type, const Shape& sizes);
  // Copies the source, since the libraries overwrite their input.
  ColumnMajorStack(Device device, DType element_type, const View& source);

  int rows() const { return static_cast<int>(shape[rank() - 2]); }
  int columns() const { return static_cast<int>(shape.back()); }
};

View transposed(const View& matrices);
// Views each vector as a matrix of one column.
View as_columns(View vectors);

// Gives each element's distance above the diagonal, which is its column minus its row.
Expr height(Formula& formula, const View& matrices);
void fill_identity(Device device, const View& matrices);
void copy_upper_triangle(Device device, const View& from, const View& to);
void copy_symmetric_part(Device device, const View& from, const View& to);

// Turns LAPACK's list of row swaps into a permutation: rows[i] is the row of the matrix that ends up at index i.
void follow_pivots(std::span<const int> pivots, int32_t* rows);
// The libraries differ in the signs of singular vectors, so this makes each column of V positive at its max magnitude.
void copy_singular_vectors(Device device, const View& u, const View& v, std::span<const View> to);
// Chooses the signs of a symmetric matrix's eigenvectors by the same rule.
void copy_eigenvectors(Device device, const View& from, const View& to);

}  // namespace ndg::core::helpers

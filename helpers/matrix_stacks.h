// Stacks of matrices as LAPACK and cuSOLVER take them, and what the factorisations of both devices do around those.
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
  // A copy, since the libraries overwrite their input.
  ColumnMajorStack(Device device, DType element_type, const View& source);

  int rows() const { return static_cast<int>(shape[rank() - 2]); }
  int columns() const { return static_cast<int>(shape.back()); }
};

View transposed(const View& matrices);
// Each vector as a matrix of one column.
View as_columns(View vectors);

// How far an element is above the diagonal.
Expr height(Formula& formula, const View& matrices);
void fill_identity(Device device, const View& matrices);
void copy_upper_triangle(Device device, const View& from, const View& to);
void copy_symmetric_part(Device device, const View& from, const View& to);

// From LAPACK's list of row swaps to the row of the matrix that ends up in each place.
void follow_pivots(std::span<const int> pivots, int32_t* rows);
// The libraries differ in the signs of singular vectors. This makes the largest element of each column of V positive.
void copy_singular_vectors(Device device, const View& u, const View& v, std::span<const View> to);

}  // namespace ndg::core::helpers

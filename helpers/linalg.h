// Factorisations and solutions of the matrices in the last two axes. Views may have any strides.
#pragma once

#include <span>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers {

// Both triangles share `factors`, and L's diagonal of ones is left out. Row i of L U is row rows[i] of a.
void factor_lu(Device device, const View& a, const View& factors, const View& rows);
// Of the mean of a and its transpose. It fails if that is not positive definite.
void factor_cholesky(Device device, const View& a, const View& lower);

// Both fail for a singular matrix.
void solve(Device device, const View& a, const View& b, bool transposes, const View& x);
void solve_triangular(Device device, const View& a, const View& b, bool is_lower, bool transposes, const View& x);

// The rest give NaN for a matrix that is not all finite.

// The width of `q` says whether the factors are full or thin.
void factor_qr(Device device, const View& a, const View& q, const View& r);
// `vectors` is empty, or holds U and V, whose widths say whether they are full or thin.
void factor_svd(Device device, const View& a, const View& values, std::span<const View> vectors);
// Of the mean of a and its transpose. The values ascend, and `vectors` is empty or holds the matrix of their columns.
void factor_symmetric(Device device, const View& a, const View& values, std::span<const View> vectors);
// These two are host work. The last axis of both results holds a real and an imaginary part. Each vector is a column.
void find_eigenvectors(const View& a, const View& values, const View& vectors);
// The principal root. It fails where that is not real, or does not exist.
void find_square_root(const View& a, const View& root);

}  // namespace ndg::core::helpers

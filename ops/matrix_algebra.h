// Shorthands for the composites and gradient rules of linear algebra.
#pragma once

#include "ops/compose.h"

namespace ndg::core {

inline Var band_of(const Var& x, int64_t below, int64_t above) {
  return invoke("matrix_band_part", {x}, {{"below", below}, {"above", above}});
}
inline Var lower_triangle(const Var& x) { return band_of(x, -1, 0); }
inline Var upper_triangle(const Var& x) { return band_of(x, 0, -1); }
inline Var strictly_lower_triangle(const Var& x) { return x - upper_triangle(x); }
inline Var diagonal_of(const Var& x) { return invoke("matrix_diag_part", {x}); }

// Returns an identity matrix for each matrix of x, with as many rows as that has.
inline Var identities_like(const Var& x) {
  return invoke_all(x.builder(), "eye", {},
                    {{"rows", x.size(-2)}, {"batch", slice(x.shape(), 0, x.rank() - 2)}, {"dtype", x.dtype()}})
      .front();
}

enum class Triangle { Lower, Upper };

// Returns the inverse of a triangle, or of its transpose, times b.
inline Var divided_by(const Var& a, Triangle triangle, const Var& b, bool transposes = false) {
  return invoke("triangular_solve", {a, b}, {{"lower", triangle == Triangle::Lower}, {"adjoint", transposes}});
}

inline void expect_square(const Call& call) {
  call.expect_rank_from(0, 2);
  const Type& a = call.input(0);
  call.expect_shape(0, joined(slice(a.shape, 0, a.rank() - 1), {a.size(-2)}));
}

inline SampleInput well_conditioned(const Shape& shape) { return {shape, -1, 1, std::nullopt, 6}; }

}  // namespace ndg::core

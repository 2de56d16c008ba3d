// Arithmetic on integers beside fractions. Promotion would round the integers to float32, which holds them only up to
// 2^24.
#pragma once

#include <utility>

#include "ops/compose.h"

namespace ndg::core {

// Returns the type to work in when the result is of a floating type.
inline DType wide_type(DType dtype) { return is_floating(dtype) ? compute_type(dtype) : DType::Float64; }
inline Expr in_wide_type(const Expr& x) { return cast(x, wide_type(x.dtype())); }

// Returns x, in a type in which a comparison with the number is exact.
inline Expr comparable(const Expr& x, Scalar number) {
  return is_floating(x.dtype()) || number.fits(x.dtype()) ? x : cast(x, DType::Float64);
}

// Returns two values that compare as the elements x and y do, whatever their types.
inline std::pair<Expr, Expr> comparable(const Expr& x, const Expr& y) {
  if (is_floating(x.dtype()) != is_floating(y.dtype())) return {cast(x, DType::Float64), cast(y, DType::Float64)};
  if (y.dtype() == DType::UInt64 && promote(x.dtype(), y.dtype()) == DType::Int64)
    return {select(x < 0, 0, cast(x, DType::UInt64)), select(x < 0, 1, y)};
  if (x.dtype() == DType::UInt64 && promote(x.dtype(), y.dtype()) == DType::Int64)
    return {select(y < 0, 1, x), select(y < 0, 0, cast(y, DType::UInt64))};
  return {x, y};
}

// Returns |x - y| in a floating type. Integers are subtracted first, with no overflow.
inline Expr gap_between(const Expr& x, const Expr& y) {
  if (is_floating(x.dtype()) || is_floating(y.dtype())) return abs(in_wide_type(x) - in_wide_type(y));
  return cast(cast(max(x, y), DType::UInt64) - cast(min(x, y), DType::UInt64), DType::Float64);
}

// ND4J may give some ops their indices as floats, which this converts. A fraction is an error.
inline Var as_indices(const Var& x, const char* input) {
  if (is_integer(x.dtype())) return x;
  const Var whole = cast(x, DType::Int64);
  return only_if(whole, invoke("equals", {x, whole}), fmt::format("input '{}': expected whole numbers", input));
}

}  // namespace ndg::core

#pragma once

#include "ir/terms.h"

namespace ndg::core {

// Returns the mean of each row of a floating value, in its compute type. That of equal elements is exactly their value,
// since a norm would blow any error up to ±1. Narrower floats add up exactly in float64.
inline Expr row_mean(const Terms& x, const Expr& value) {
  const Expr mean = row_sum(cast(value, DType::Float64)) / x.number(x.row_length());
  if (value.dtype() != DType::Float64) return cast(mean, compute_type(value.dtype()));
  const Expr largest = row_max(value);
  return select(largest == row_min(value), largest, mean);
}

}  // namespace ndg::core

#pragma once

#include "ops/axes.h"
#include "ops/compose.h"

namespace ndg::core {

// Returns a matrix, each row of which spans the chosen axes.
inline Var as_rows(const Var& x, AxisSet chosen) {
  const Var rows = with_axes_last(x, chosen);
  return reshape(rows, {product(slice(rows.shape(), 0, rows.rank() - 1)), rows.size(-1)});
}

// Undoes as_rows, for an array that had this shape.
inline Var from_rows(const Var& rows, const Dims& shape, AxisSet chosen) {
  Axes order = all_axes(std::ssize(shape));
  std::ranges::stable_partition(order, [&](int64_t axis) { return !chosen[axis]; });
  return permute(reshape(rows, permuted(shape, order)), inverse_order(order));
}

}  // namespace ndg::core

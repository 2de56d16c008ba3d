#pragma once

#include <limits>

#include "loops/formula.h"

namespace ndg::core {

// Gives the least position in a row at which `value` is the row's `extreme`. NaN counts as the extreme, as it does in
// finding it.
inline Expr first_position(const Expr& value, const Expr& extreme, const Expr& position) {
  const Expr matches = is_floating(value.dtype()) ? (value == extreme) | is_nan(value) : value == extreme;
  return row_min(select(matches, position, std::numeric_limits<int64_t>::max()));
}

}  // namespace ndg::core

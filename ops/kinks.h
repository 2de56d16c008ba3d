// Limits with a stated slope at their bounds. A plain max or min gives each side half where the two tie.
#pragma once

#include "loops/formula.h"

namespace ndg::core {

// At a tie the result follows the bound, so its slope in x is 0. NaN wins, as it does in max and min.
inline Expr at_least(const Expr& x, const Expr& low) { return select(x <= low, low, max(x, low)); }
inline Expr at_most(const Expr& x, const Expr& high) { return select(x >= high, high, min(x, high)); }

// At a tie the result follows x, so its slope is 1. The bounds are numbers, in order.
inline Expr within(const Expr& x, const Expr& low, const Expr& high) {
  return select(x < low, low, select(x > high, high, x));
}

// Returns -|x|, whose slope at 0 is that of the left side, so that the two halves of a smooth function meet in all
// their derivatives.
inline Expr folded(const Expr& x) { return select(x > 0, -x, x); }

}  // namespace ndg::core

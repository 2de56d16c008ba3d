// The element-wise ops as arithmetic on symbolic sizes, by which the tracer folds a graph's shape computations.
#pragma once

#include <functional>

#include "ir/traits.h"

namespace ndg::core::size_rules {

using Elements = std::array<Dim, 3>;
using Result = std::optional<Dim>;

inline Result unchanged(const Elements& x) { return x[0]; }
inline Result negated(const Elements& x) { return 0 - x[0]; }
inline Result magnitude(const Elements& x) { return max(x[0], 0 - x[0]); }
inline Result sum(const Elements& x) { return x[0] + x[1]; }
inline Result difference(const Elements& x) { return x[0] - x[1]; }
inline Result product(const Elements& x) { return x[0] * x[1]; }
inline Result maximum(const Elements& x) { return max(x[0], x[1]); }
inline Result minimum(const Elements& x) { return min(x[0], x[1]); }

// A Dim divides by rounding down, so these two apply only where every kind of division agrees with that.
inline Result quotient(const Elements& x) { return x[0] >= 0 && x[1] > 0 ? Result(x[0] / x[1]) : std::nullopt; }

inline Result remainder(const Elements& x) {
  const Result times = quotient(x);
  return times ? Result(x[0] - *times * x[1]) : std::nullopt;
}

inline Dim truth(bool condition) { return condition ? 1 : 0; }

template <typename Compare>
Result comparison(const Elements& x) {
  return truth(Compare()(x[0], x[1]));
}

inline Result both(const Elements& x) { return truth(x[0] != 0 && x[1] != 0); }
inline Result either(const Elements& x) { return truth(x[0] != 0 || x[1] != 0); }
inline Result is_zero(const Elements& x) { return truth(x[0] == 0); }
inline Result selected(const Elements& x) { return x[0] != 0 ? x[1] : x[2]; }

}  // namespace ndg::core::size_rules

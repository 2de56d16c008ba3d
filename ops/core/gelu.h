// The formulas that the core's gated activations share with ND4J's approximations of GELU.
#pragma once

#include <numbers>

#include "ops/kinks.h"

namespace ndg::core {

inline constexpr double kGeluCubic = 0.044715;

// Returns x sigmoid(y). The exponential never overflows, so the value and the slope keep their digits far into the
// tail.
inline Expr gated(const Expr& x, const Expr& y) {
  const Expr odds = exp(folded(y));
  return x * (select(y > 0, 1, odds) / (1 + odds));
}

inline Expr gelu_by_erf(const Expr& x) {
  return 0.5 * x * Formula::apply(Primitive::Erfc, {x * (-1 / std::numbers::sqrt2)});
}

// Returns x (1 + tanh(sqrt(2 / pi) (x + cubic x^3))) / 2. That gate is a sigmoid, which loses nothing to cancellation.
inline Expr gelu_by_tanh(const Expr& input, double cubic) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Expr x = to_floating(input);
  return gated(x, x * (kScale + kScale * cubic * (x * x)));
}

}  // namespace ndg::core

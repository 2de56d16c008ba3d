#pragma once

#include <array>

namespace ndg::core::cpu {

// These are the coefficients of a minimax fit of the polynomial p in erfc(x) = t exp(-x^2 + p(t)), where t = 2 / (2 +
// x). The relative error is below 4e-7 for every x from 0 to where float32 underflows. The constant term comes first.
inline constexpr std::array kErfcExponent = {-1.26520503F, 0.993234873F, 0.437101603F,  -0.22632584F, 0.826027334F,
                                             -1.7386502F,  1.43292677F,  -0.532714844F, 0.0736050382F};

}  // namespace ndg::core::cpu

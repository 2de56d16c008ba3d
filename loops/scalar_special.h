// This file has the special functions: log gamma, incomplete gamma and beta, digamma and zeta. The JIT compiles it too.
#pragma once

#ifndef __CUDACC_RTC__
#include "loops/scalar_math.h"
#endif

namespace ndg::core::scalar {

NDG_INLINE F64 not_a_number() { return from_bits<F64>(U64{0x7FF8} << 48); }
NDG_INLINE F64 infinity() { return from_bits<F64>(U64{0x7FF0} << 48); }

template <typename T>
NDG_FUNCTION T log_gamma(T x) {
#if defined(__CUDACC_RTC__) || defined(_WIN32)
  return lgamma(x);
#else
  int sign = 0;  // Plain lgamma leaves this in a global, which threads would race for.
  return static_cast<T>(lgamma_r(x, &sign));
#endif
}

// Returns P(a, x) or Q(a, x). A power series gives P below the mode, and Lentz's method for a continued fraction gives
// Q above it.
NDG_FUNCTION F64 regularised_gamma(F64 a, F64 x, bool upper) {
  constexpr int kMaxTerms = 1 << 20;
  constexpr F64 kTolerance = 1e-16;
  if (!(a >= 0 && x >= 0) || (a == 0 && x == 0) || a - a != 0) return not_a_number();
  if (x == 0) return upper ? 1 : 0;
  if (a == 0 || x - x != 0) return upper ? 0 : 1;
  const F64 factor = exp(a * log(x) - x - log_gamma(a));
  if (x < a + 1) {
    F64 term = 1 / a;
    F64 total = term;
    for (int n = 1; n < kMaxTerms && term > total * kTolerance; ++n) {
      term *= x / (a + n);
      total += term;
    }
    return upper ? 1 - factor * total : factor * total;
  }
  F64 numerator_ratio = 1e300;
  F64 denominator_ratio = 1 / (x + 1 - a);
  F64 fraction = denominator_ratio;
  for (int n = 1; n < kMaxTerms; ++n) {
    const F64 above = n * (a - n);
    const F64 beside = x + 1 - a + 2.0 * n;
    numerator_ratio = beside + above / numerator_ratio;
    denominator_ratio = 1 / (beside + above * denominator_ratio);
    const F64 change = numerator_ratio * denominator_ratio;
    fraction *= change;
    if (!(fabs(change - 1) > 4 * kTolerance)) break;
  }
  return upper ? factor * fraction : 1 - factor * fraction;
}

template <typename T>
NDG_INLINE T lower_gamma(T a, T x) {
  return static_cast<T>(regularised_gamma(a, x, false));
}

template <typename T>
NDG_INLINE T upper_gamma(T a, T x) {
  return static_cast<T>(regularised_gamma(a, x, true));
}

// The asymptotic series use the Bernoulli numbers B(2), B(4), and so on.
constexpr int kBernoulliCount = 8;
NDG_INLINE F64 even_bernoulli(int index) {
  const F64 numbers[kBernoulliCount] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                        5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  return numbers[index];
}

// A negative argument is reflected, and a small one is raised until the asymptotic series holds.
NDG_FUNCTION F64 wide_digamma(F64 x) {
  constexpr F64 kPi = 3.141592653589793;
  if (x == 0) return -1 / x;
  if (x < 0 && x == floor(x)) return not_a_number();
  F64 total = x < 0 ? -kPi / tan(kPi * (x - rint(x))) : 0;
  if (x < 0) x = 1 - x;
  while (x < 10) total -= 1 / x++;
  F64 series = 0;
  for (int k = kBernoulliCount; k > 0; --k) series = (series + even_bernoulli(k - 1) / (2 * k)) / (x * x);
  return total + log(x) - 0.5 / x - series;
}

template <typename T>
NDG_INLINE T digamma(T x) {
  return static_cast<T>(wide_digamma(x));
}

// The Hurwitz zeta function sums (q + k)^-s. The first terms are added, and the Euler-Maclaurin formula gives the rest.
NDG_FUNCTION F64 hurwitz_zeta(F64 s, F64 q) {
  constexpr F64 kMin = -(1 << 16);
  if (s == 1 || (s > 1 && q <= 0 && q == floor(q))) return infinity();
  if (!(s > 1 && q > kMin) || (q < 0 && s != floor(s))) return not_a_number();
  F64 total = 0;
  for (int k = 0; k < 12 || q < 20; ++k) total += pow(q++, -s);
  const F64 next = pow(q, -s);
  total += pow(q, 1 - s) / (s - 1) + next / 2;
  F64 factor = next * s / (2 * q);
  for (int k = 1; k <= kBernoulliCount && next > 0; ++k) {
    total += even_bernoulli(k - 1) * factor;
    factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * q * q);
  }
  return total;
}

template <typename T>
NDG_INLINE T zeta(T s, T q) {
  return static_cast<T>(hurwitz_zeta(s, q));
}

// Computes I(x; a, b) by Lentz's method for its continued fraction, which converges quickly for an x below the mean.
NDG_FUNCTION F64 beta_below_mean(F64 a, F64 b, F64 x) {
  constexpr int kMaxTerms = 1 << 20;
  constexpr F64 kTiny = 1e-300;
  F64 numerator_ratio = 1;
  F64 denominator_ratio = 0;
  F64 fraction = 1;
  for (int n = 1; n < kMaxTerms; ++n) {
    const F64 m = floor(n / 2.0);
    const F64 above = (n % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m)) * x / ((a + n - 1) * (a + n));
    numerator_ratio = 1 + above / numerator_ratio + kTiny;
    denominator_ratio = 1 / (1 + above * denominator_ratio + kTiny);
    const F64 change = numerator_ratio * denominator_ratio;
    fraction *= change;
    if (!(fabs(change - 1) > 4e-16)) break;
  }
  return exp(a * log(x) + b * log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)) / (a * fraction);
}

template <typename T>
NDG_INLINE T incomplete_beta(T a, T b, T x) {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1)) return static_cast<T>(not_a_number());
  return static_cast<T>(x * (a + b + 2) < a + 1 ? beta_below_mean(a, b, x) : 1 - beta_below_mean(b, a, 1.0 - x));
}

}  // namespace ndg::core::scalar

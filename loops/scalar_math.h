// This file defines each arithmetic primitive on the compute types. The JIT compiles it too.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): it has the global overloads, as CUDA does.

#include "loops/scalar_types.h"
#endif

namespace ndg::core::scalar {

using ::acos;
using ::acosh;
using ::asin;
using ::asinh;
using ::atan;
using ::atan2;
using ::atanh;
using ::ceil;
using ::cos;
using ::cosh;
using ::erf;
using ::erfc;
using ::exp;
using ::expm1;
using ::fabs;
using ::floor;
using ::fmod;
using ::log;
using ::log1p;
using ::pow;
using ::rint;
using ::sin;
using ::sinh;
using ::sqrt;
using ::tan;
using ::tanh;
using ::trunc;

// Integers are added and multiplied without a sign, where overflow is defined.
NDG_INLINE U32 wrapping(I32 x) { return static_cast<U32>(x); }
NDG_INLINE U64 wrapping(I64 x) { return static_cast<U64>(x); }
template <typename T>
NDG_INLINE T wrapping(T x) {
  return x;
}

template <typename T>
NDG_INLINE T negate(T x) {
  return static_cast<T>(-wrapping(x));
}

template <typename T>
NDG_INLINE T absolute(T x) {
  if constexpr (kIsFloat<T>)
    return fabs(x);
  else
    return x > 0 ? x : negate(x);
}

template <typename T>
NDG_INLINE T add(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}

template <typename T>
NDG_INLINE T subtract(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}

template <typename T>
NDG_INLINE T multiply(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}

// Integers round toward zero. The two cases that trap in hardware have results: x / 0 is 0, and x / -1 wraps.
template <typename T>
NDG_INLINE T divide(T a, T b) {
  if constexpr (!kIsFloat<T>) {
    if (b == 0) return 0;
    if (kIsSigned<T> && b == T(-1)) return negate(a);
  }
  return a / b;
}

// The remainder has the sign of `a`.
template <typename T>
NDG_INLINE T modulo(T a, T b) {
  if constexpr (kIsFloat<T>)
    return fmod(a, b);
  else
    return b == 0 || (kIsSigned<T> && b == T(-1)) ? 0 : a % b;
}

// A count that is negative or past the width shifts every bit out.
template <typename T>
NDG_INLINE T shift_left(T a, T count) {
  return U64(count) < 8 * sizeof(T) ? T(U64(a) << count) : T(0);
}

template <typename T>
NDG_INLINE T shift_right(T a, T count) {
  return U64(count) < 8 * sizeof(T) ? T(a >> count) : T(T(a >> (8 * sizeof(T) - 1)) >> 1);
}

// Both max and min propagate NaN.
template <typename T>
NDG_INLINE T maximum(T a, T b) {
  const T larger = a > b ? a : b;
  return a != a ? a : larger;
}

template <typename T>
NDG_INLINE T minimum(T a, T b) {
  const T smaller = a < b ? a : b;
  return a != a ? a : smaller;
}

template <typename T>
NDG_INLINE T power(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return pow(base, exponent);
  } else {
    if constexpr (kIsSigned<T>) {
      if (exponent < 0 && base != 1 && base != -1) return 0;
    }
    T result = 1;
    for (auto rest = wrapping(exponent); rest != 0; rest >>= 1) {
      if ((rest & 1) != 0) result = multiply(result, base);
      base = multiply(base, base);
    }
    return result;
  }
}

template <typename T>
NDG_INLINE T bit_and(T a, T b) {
  return a & b;
}

template <typename T>
NDG_INLINE T bit_or(T a, T b) {
  return a | b;
}

template <typename T>
NDG_INLINE T bit_xor(T a, T b) {
  return a ^ b;
}

template <typename T>
NDG_INLINE I32 equal(T a, T b) {
  return a == b ? 1 : 0;
}

template <typename T>
NDG_INLINE I32 less(T a, T b) {
  return a < b ? 1 : 0;
}

template <typename T>
NDG_INLINE I32 less_equal(T a, T b) {
  return a <= b ? 1 : 0;
}

template <typename T>
NDG_INLINE T choose(I32 condition, T a, T b) {
  return condition != 0 ? a : b;
}

}  // namespace ndg::core::scalar

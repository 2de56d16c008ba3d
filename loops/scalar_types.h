// This file has the element types and the conversions between them. The JIT compiles it too, so it uses no library.
#pragma once

#ifdef __CUDACC_RTC__
#define NDG_INLINE __device__ __forceinline__
#define NDG_FUNCTION __device__ inline
#else
#define NDG_INLINE [[gnu::always_inline]] inline
#define NDG_FUNCTION inline
#endif

namespace ndg::core::scalar {

using I8 = signed char;
using I16 = short;
using I32 = int;
using U8 = unsigned char;
using U16 = unsigned short;
using U32 = unsigned;
using F32 = float;
using F64 = double;
// These are the host's int64_t and uint64_t, which are long on Linux, and long long on Windows and macOS.
#ifdef __CUDACC_RTC__
using I64 = long;
using U64 = unsigned long;
#else
using I64 = __INT64_TYPE__;
using U64 = __UINT64_TYPE__;
#endif
static_assert(sizeof(I64) == 8);

// A byte from outside may hold any value, which C++'s bool may not.
struct Bool {
  U8 byte;
};
struct F16 {
  U16 bits;
};
struct BF16 {
  U16 bits;
};

// The floats of 8 bits or fewer differ in the codes that they give up for special values.
enum class Specials {
  AsIeee,             // The largest exponent is for the infinities and NaN.
  LargestIsNan,       // Only the largest magnitude is NaN.
  NegativeZeroIsNan,  // There is one zero and one NaN.
  None,               // A value that is too large saturates.
};

template <int Exponent, int Mantissa, int Bias, Specials Kind>
struct Minifloat {
  static constexpr int kMantissa = Mantissa;
  static constexpr int kBias = Bias;
  static constexpr Specials kSpecials = Kind;
  static constexpr U32 kSign = 1U << (Exponent + Mantissa);
  static constexpr U32 kLargest =
      kSign - 1 - (Kind == Specials::AsIeee ? 1U << Mantissa : static_cast<U32>(Kind == Specials::LargestIsNan));

  U8 bits;
};
using F8E4M3 = Minifloat<4, 3, 7, Specials::LargestIsNan>;
using F8E4M3UZ = Minifloat<4, 3, 8, Specials::NegativeZeroIsNan>;
using F8E5M2 = Minifloat<5, 2, 15, Specials::AsIeee>;
using F8E5M2UZ = Minifloat<5, 2, 16, Specials::NegativeZeroIsNan>;
using F6E2M3 = Minifloat<2, 3, 1, Specials::None>;
using F6E3M2 = Minifloat<3, 2, 3, Specials::None>;
using F4E2M1 = Minifloat<2, 1, 1, Specials::None>;

// This is a power of two with no sign and no zero, which scales a block of the microscaling formats.
struct F8E8M0 {
  U8 bits;
};

// The value is in the low bits of the byte.
template <int Bits, bool IsSigned>
struct SubByteInteger {
  static constexpr I32 kMask = (1 << Bits) - 1;
  static constexpr I32 kMin = IsSigned ? -(1 << (Bits - 1)) : 0;

  U8 bits;
};
using I4 = SubByteInteger<4, true>;
using U4 = SubByteInteger<4, false>;
using I2 = SubByteInteger<2, true>;
using U2 = SubByteInteger<2, false>;

template <typename T>
inline constexpr bool kIsMinifloat = false;
template <int Exponent, int Mantissa, int Bias, Specials Kind>
inline constexpr bool kIsMinifloat<Minifloat<Exponent, Mantissa, Bias, Kind>> = true;
template <typename T>
inline constexpr bool kIsSubByteInteger = false;
template <int Bits, bool IsSigned>
inline constexpr bool kIsSubByteInteger<SubByteInteger<Bits, IsSigned>> = true;

template <typename A, typename B>
inline constexpr bool kIsSame = false;
template <typename A>
inline constexpr bool kIsSame<A, A> = true;
template <typename T>
inline constexpr bool kIsFloat = kIsSame<T, F32> || kIsSame<T, F64>;
template <typename T>
inline constexpr bool kIsSigned = T(-1) < T(0);

template <typename To, typename From>
NDG_INLINE To from_bits(From from) {
#ifdef __CUDACC_RTC__
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

// Each stored type widens to its compute type.
NDG_INLINE I32 widen(Bool x) { return x.byte != 0 ? 1 : 0; }
NDG_INLINE I32 widen(I8 x) { return x; }
NDG_INLINE I32 widen(I16 x) { return x; }
NDG_INLINE I32 widen(I32 x) { return x; }
NDG_INLINE I64 widen(I64 x) { return x; }
NDG_INLINE I32 widen(U8 x) { return x; }
NDG_INLINE I32 widen(U16 x) { return x; }
NDG_INLINE I64 widen(U32 x) { return x; }
NDG_INLINE U64 widen(U64 x) { return x; }
NDG_INLINE F32 widen(F32 x) { return x; }
NDG_INLINE F64 widen(F64 x) { return x; }
NDG_INLINE F32 widen(BF16 x) { return from_bits<F32>(U32{x.bits} << 16); }

NDG_INLINE BF16 round_to_bf16(F32 x) {
  U32 bits = from_bits<U32>(x);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x), "f"(0.0F));
#else
  bits = x != x ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
#endif
  return {static_cast<U16>(bits >> 16)};
}

#ifdef __CUDACC_RTC__
NDG_INLINE F32 widen(F16 x) {
  F32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

NDG_INLINE F16 round_to_f16(F32 x) {
  F16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
  return half;
}
#else
// Both conversions are free of branches, so that loops over them vectorise.
NDG_INLINE F32 widen(F16 x) {
  const U32 magnitude = (x.bits & 0x7FFFU) << 13;
  const U32 normal = magnitude + (magnitude >= 0x0F800000 ? 224U << 23 : 112U << 23);
  const U32 subnormal = from_bits<U32>(from_bits<F32>(magnitude + (113U << 23)) - 0x1p-14F);
  return from_bits<F32>((magnitude < 0x00800000 ? subnormal : normal) | (x.bits & 0x8000U) << 16);
}

NDG_INLINE F16 round_to_f16(F32 x) {
  const U32 magnitude = from_bits<U32>(x) & 0x7FFFFFFF;
  // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
  const U32 subnormal = from_bits<U32>(from_bits<F32>(magnitude) + 0.5F) - from_bits<U32>(0.5F);
  const U32 normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const U32 finite = magnitude < 113U << 23 ? subnormal : normal;
  const U32 special = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  return {static_cast<U16>((magnitude >= 143U << 23 ? special : finite) | (from_bits<U32>(x) >> 16 & 0x8000))};
}
#endif

template <int Bits, bool IsSigned>
NDG_INLINE I32 widen(SubByteInteger<Bits, IsSigned> x) {
  return ((x.bits - x.kMin) & x.kMask) + x.kMin;
}

template <int Exponent, int Mantissa, int Bias, Specials Kind>
NDG_FUNCTION F32 widen(Minifloat<Exponent, Mantissa, Bias, Kind> x) {
  const U32 code = x.bits & (x.kSign - 1);
  const U32 normal = (code << (23 - Mantissa)) + ((127U - Bias) << 23);
  const F32 subnormal = static_cast<F32>(code) * from_bits<F32>((128U - Bias - Mantissa) << 23);
  const U32 special = Kind == Specials::AsIeee && code == x.kLargest + 1 ? 0x7F800000 : 0x7FC00000;
  const bool is_special = code > x.kLargest || (Kind == Specials::NegativeZeroIsNan && x.bits == x.kSign);
  const U32 magnitude = is_special ? special : code >> Mantissa == 0 ? from_bits<U32>(subnormal) : normal;
  return from_bits<F32>(magnitude | ((x.bits & x.kSign) != 0 ? 0x80000000 : 0));
}

template <typename Stored>
NDG_FUNCTION Stored round_to_minifloat(F32 x) {
  constexpr int kDropped = 23 - Stored::kMantissa;
  constexpr U32 kLeastNormal = (128U - Stored::kBias) << 23;
  // Floats near this one are spaced as the subnormals are, so adding it does the rounding.
  constexpr U32 kRounder = kLeastNormal + (kDropped << 23);
  const U32 magnitude = from_bits<U32>(x) & 0x7FFFFFFF;
  const U32 sign = magnitude != from_bits<U32>(x) ? Stored::kSign : 0;
  const U32 subnormal = from_bits<U32>(from_bits<F32>(magnitude) + from_bits<F32>(kRounder)) - kRounder;
  const U32 rebiased = magnitude - kLeastNormal + (1U << 23);
  const U32 normal = (rebiased + (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1)) >> kDropped;
  const U32 code = magnitude < kLeastNormal ? subnormal : normal;
  const bool is_nan = magnitude > 0x7F800000;
  if constexpr (Stored::kSpecials == Specials::NegativeZeroIsNan) {
    return {static_cast<U8>(code > Stored::kLargest ? Stored::kSign : code == 0 ? 0 : code | sign)};
  } else if constexpr (Stored::kSpecials == Specials::None) {
    return {static_cast<U8>(is_nan ? Stored::kSign : (code > Stored::kLargest ? Stored::kLargest : code) | sign)};
  } else {
    const U32 beyond = Stored::kLargest + (Stored::kSpecials == Specials::AsIeee && is_nan ? 3 : 1);
    return {static_cast<U8>((code > Stored::kLargest ? beyond : code) | sign)};
  }
}

// The least code, 2^-127, is a subnormal float32.
NDG_INLINE F32 widen(F8E8M0 x) {
  return from_bits<F32>(x.bits == 0 ? 0x400000 : x.bits == 0xFF ? 0x7FC00000 : U32{x.bits} << 23);
}

// A tie rounds up. What is not positive, or is too large, becomes NaN.
NDG_INLINE F8E8M0 round_to_e8m0(F32 x) {
  const U32 bits = from_bits<U32>(x);
  return {static_cast<U8>(bits == 0 || bits >= 0x7F400000 ? 0xFF : bits <= 0x400000 ? 0 : (bits + 0x400000) >> 23)};
}

// Rounds to float32 on the way to a narrower type. An inexact result is made odd, which avoids the error of double
// rounding.
template <typename From>
NDG_INLINE F32 round_to_odd(From x) {
  if constexpr (kIsSame<From, F32>) {
    return x;
  } else {
    const auto exact = static_cast<F64>(x);
    const auto nearest = static_cast<F32>(exact);
    const bool overshot = exact > 0 ? nearest > exact : nearest < exact;
    const U32 truncated = from_bits<U32>(nearest) - (overshot ? 1 : 0);
    return nearest < exact || nearest > exact ? from_bits<F32>(truncated | 1) : nearest;
  }
}

// Floats round to the nearest. An integer wraps from another integer, and saturates from a float, NaN giving 0.
template <typename Stored, typename From>
NDG_INLINE Stored narrow(From x) {
  if constexpr (kIsSame<Stored, Bool>) {
    return {static_cast<U8>(x != 0 ? 1 : 0)};
  } else if constexpr (kIsSame<Stored, F16>) {
    return round_to_f16(round_to_odd(x));
  } else if constexpr (kIsSame<Stored, BF16>) {
    return round_to_bf16(round_to_odd(x));
  } else if constexpr (kIsMinifloat<Stored>) {
    return round_to_minifloat<Stored>(round_to_odd(x));
  } else if constexpr (kIsSame<Stored, F8E8M0>) {
    return round_to_e8m0(round_to_odd(x));
  } else if constexpr (kIsSubByteInteger<Stored> && kIsFloat<From>) {
    constexpr I32 kMax = Stored::kMin + Stored::kMask;
    const I32 whole = narrow<I32>(x);
    return narrow<Stored>(whole < Stored::kMin ? Stored::kMin : whole > kMax ? kMax : whole);
  } else if constexpr (kIsSubByteInteger<Stored>) {
    return {static_cast<U8>(x & Stored::kMask)};
  } else if constexpr (kIsFloat<From> && !kIsFloat<Stored>) {
    constexpr auto kMax = static_cast<Stored>(~U64{0} >> (64 - 8 * sizeof(Stored) + (kIsSigned<Stored> ? 1 : 0)));
    constexpr auto kMin = static_cast<Stored>(~kMax);
    const bool too_high = x >= static_cast<From>(kMax);
    const bool too_low = x <= static_cast<From>(kMin);
    const auto inside = static_cast<Stored>(too_high || too_low || x != x ? 0 : x);
    return too_high ? kMax : too_low ? kMin : inside;
  } else {
    return static_cast<Stored>(x);
  }
}

}  // namespace ndg::core::scalar

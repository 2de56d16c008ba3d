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
using I64 = long;
using U8 = unsigned char;
using U16 = unsigned short;
using U32 = unsigned;
using U64 = unsigned long;
using F32 = float;
using F64 = double;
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

// Rounds to float32 on the way to a half type. An inexact result is made odd, which avoids the error of double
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

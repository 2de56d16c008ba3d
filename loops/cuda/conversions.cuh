// A GPU has instructions for these conversions, which give the same values as scalar_types.h. The JIT compiles this
// file before every kernel.

namespace ndg::core::scalar {

template <>
NDG_INLINE I8 narrow(F32 x) {
  I32 whole;
  asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(whole) : "f"(x));
  return static_cast<I8>(whole);
}

template <>
NDG_INLINE U8 narrow(F32 x) {
  U32 whole;
  asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(whole) : "f"(x));
  return static_cast<U8>(whole);
}

#if __CUDA_ARCH__ >= 890
template <>
NDG_FUNCTION F32 widen(F8E4M3 x) {
  U32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(U16{x.bits}));
  return widen(F16{static_cast<U16>(halves)});
}

// The instruction saturates, where a cast overflows to NaN.
template <>
NDG_FUNCTION F8E4M3 round_to_minifloat(F32 x) {
  constexpr F32 kLastToRoundDown = 464;
  if (fabsf(x) > kLastToRoundDown) x = from_bits<F32>(0x7FFFFFFFU);
  U16 codes;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(0.0F), "f"(x));
  return {static_cast<U8>(codes)};
}
#endif

// Returns the codes of four numbers, with the first in the lowest byte. It needs sm_89.
NDG_INLINE U32 saturated_e4m3_codes(const F32* x) {
  U32 codes;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; "
      "mov.b32 %0, {low, high}; }"
      : "=r"(codes)
      : "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]));
  return codes;
}

}  // namespace ndg::core::scalar

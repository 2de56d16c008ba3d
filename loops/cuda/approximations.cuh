// These are the GPU's quick forms of scalar functions. Those that approximate are good to about 1e-6. The JIT compiles
// this file before every kernel.

namespace ndg::core::scalar {

// These two are one instruction each. Unlike fmaxf and fminf they pass NaN on, and unlike maximum and minimum they may
// order the two zeros.
NDG_INLINE F32 at_least(F32 x, F32 limit) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
#else
  return maximum(x, limit);
#endif
}

NDG_INLINE F32 at_most(F32 x, F32 limit) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
#else
  return minimum(x, limit);
#endif
}

NDG_INLINE F32 quick_exp2(F32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

NDG_INLINE F32 quick_divide(F32 a, F32 b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

NDG_INLINE F32 quick_exp(F32 x) {
  constexpr F32 kLog2OfE = 1.44269504F;
  return quick_exp2(x * kLog2OfE);
}

// This is e^(-x^2) times a minimax polynomial in t = 1 / (1 + |x| / 2), so the tail keeps its relative accuracy.
NDG_INLINE F32 quick_erfc(F32 x) {
  constexpr F32 kCoefficients[] = {0.0882047415F, -0.356739253F, 0.389225543F, 0.0378902778F,
                                   0.281503797F,  0.277582139F,  0.282331407F};
  F32 t;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(t) : "f"(fmaf(fabsf(x), 0.5F, 1)));
  F32 sum = kCoefficients[0];
#pragma unroll
  for (int i = 1; i < 7; ++i) sum = fmaf(sum, t, kCoefficients[i]);
  const F32 tail = sum * t * quick_exp(-x * x);
  return x < 0 ? 2 - tail : tail;
}

}  // namespace ndg::core::scalar

// These are the GPU's fast approximations, which are good to about 1e-6. The JIT compiles this file before every
// kernel.

namespace ndg::core::scalar {

NDG_INLINE F32 quick_divide(F32 a, F32 b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

NDG_INLINE F32 quick_exp(F32 x) {
  constexpr F32 kLog2OfE = 1.44269504F;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * kLog2OfE));
  return x;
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

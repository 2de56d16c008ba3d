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

}  // namespace ndg::core::scalar

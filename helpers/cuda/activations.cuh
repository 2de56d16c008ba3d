// The activations of an epilogue, under the names that Activation::Kind gives them. The first three are exact, and the
// others keep a relative error below the rounding of a half type.

// Returns 1 / (1 + 2^x).
NDG_INLINE F32 quick_logistic(F32 x) {
  x = 1 + quick_exp2(x);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

constexpr F32 kLog2OfE = 1.44269504F;

#define ACTIVATION(Name, formula)                                          \
  struct Name {                                                            \
    static NDG_INLINE F32 of(F32 x, F32 low, F32 high) { return formula; } \
  }
ACTIVATION(None, x);
ACTIVATION(Clamp, at_most(at_least(x, low), high));
ACTIVATION(LeakyRelu, x < 0 ? x * low : x);
ACTIVATION(Sigmoid, quick_logistic(x * -kLog2OfE));
ACTIVATION(Tanh, tanhf(x));
ACTIVATION(Swish, quick_logistic(x * -kLog2OfE) * x);
ACTIVATION(HardSwish, __saturatef((x + 3) * (1.0F / 6)) * x);
ACTIVATION(GeluTanh, quick_logistic(fmaf(x* x, -0.10294324F, -2.3022082F) * x) * x);

// GELU is max(x, 0) - |x| P(-|x|), where P is the normal distribution. The polynomial is a minimax fit of log2 P, which
// is good to 1.3e-4 of P up to 4.5, and underflows at 14.
struct GeluErf {
  static NDG_INLINE F32 of(F32 x, F32 /*low*/, F32 /*high*/) {
    constexpr F32 kFit[] = {-4.81314842e-4F, 6.41986174e-3F, -4.91195348e-2F, -0.46358793F, -1.14943976F, -1};
    const F32 size = fminf(fabsf(x), 14);
    F32 exponent = 1.50247975e-5F;
    UNROLLED for (const F32 coefficient : kFit) exponent = fmaf(exponent, size, coefficient);
    return fmaf(-size, quick_exp2(exponent), at_least(x, 0));
  }
};

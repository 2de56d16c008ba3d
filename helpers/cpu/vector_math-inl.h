// What the kernels share: loads, stores and activations on vectors. The activations keep their relative accuracy in
// their tails, as far as normal numbers go.
#if defined(NDGRAPH_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NDGRAPH_VECTOR_MATH_INL_H
#undef NDGRAPH_VECTOR_MATH_INL_H
#else
#define NDGRAPH_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <numbers>

#include "helpers/cpu/gemm/sgemm.h"
#include "loops/cpu/erfc_fit.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
inline constexpr int64_t kPanelWidth = 2 * kLanes;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }
// These two reach no further than `count` elements.
HWY_INLINE Vector load(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : hn::LoadN(Floats(), from, count);
}
HWY_INLINE void store(Vector value, float* to, int64_t count) {
  count >= kLanes ? store(value, to) : hn::StoreN(value, Floats(), to, count);
}

// These have a float's lanes, as 32-bit integers or as four bytes each.
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Repartition<uint8_t, Floats>;
using Words = hn::Vec<Ints>;

HWY_INLINE Words load_words(const void* from) {
  return hn::BitCast(Ints(), hn::LoadU(Bytes(), static_cast<const uint8_t*>(from)));
}
HWY_INLINE void store_words(Words words, void* to) {
  hn::StoreU(hn::BitCast(Bytes(), words), Bytes(), static_cast<uint8_t*>(to));
}
// Loads a byte into each lane, and reaches no further than `count` bytes.
HWY_INLINE Words load_codes(const uint8_t* from, int64_t count = kLanes) {
  const hn::Rebind<uint8_t, Floats> as_many;
  return hn::PromoteTo(Ints(), count >= kLanes ? hn::LoadU(as_many, from) : hn::LoadN(as_many, from, count));
}

// A loop that streams a panel calls this for each two vectors, since the hardware stops reading ahead at each page.
HWY_INLINE void prefetch_ahead(const uint8_t* at) {
  constexpr int64_t kDistance = 2048;
  __builtin_prefetch(at + kDistance, 0, 3);
  if constexpr (kLanes >= 16) __builtin_prefetch(at + kDistance + 64, 0, 3);
}

// Hides a value's origin from the optimiser.
template <typename T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Where an instruction may overwrite any of its operands, GCC would put a total in a factor's register, and then spend
// instructions on moving it back.
HWY_INLINE void keep_register([[maybe_unused]] Vector factor) {
#if HWY_TARGET <= HWY_AVX2
  asm volatile("" : : "v"(factor.raw));
#endif
}

// Both keep a NaN.
HWY_INLINE Vector at_least(Vector x, Vector low) { return hn::IfThenElse(hn::Le(x, low), low, x); }
HWY_INLINE Vector at_most(Vector x, Vector high) { return hn::IfThenElse(hn::Ge(x, high), high, x); }

// This keeps a NaN too, but may give either zero for a limit of zero. x86 returns the second operand for a NaN.
HWY_INLINE Vector between(Vector x, float low, float high) {
  if constexpr (HWY_TARGET <= HWY_AVX2) return hn::Min(splat(high), hn::Max(splat(low), x));
  return at_most(at_least(x, splat(low)), splat(high));
}

template <size_t Terms>
HWY_INLINE Vector polynomial(Vector x, const std::array<float, Terms>& coefficients) {
  Vector total = splat(coefficients.back());
#pragma GCC unroll 8
  for (size_t i = Terms - 1; i > 0; --i) total = hn::MulAdd(total, x, splat(coefficients[i - 1]));
  return total;
}

// Returns 2^(x + Offset), for a sum from -126 to 127. Adding 1.5 times 2^23 rounds x, and leaves the power's exponent
// in the low bits.
template <int Offset = 0>
HWY_INLINE Vector power_of_two(Vector x) {
  constexpr std::array kMinimax = {1.0F, 0.693146977F, 0.240222419F, 0.0555073384F, 0.00967152347F, 0.00132647289F};
  const Vector shift = splat(0x1.8p23F + 127 + Offset);
  const Vector rounded = hn::Add(x, shift);
  const Vector whole_power =
      hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
  return hn::Mul(polynomial(hn::Sub(x, hn::Sub(rounded, shift)), kMinimax), whole_power);
}

// x may be up to 127. A result that would be subnormal is 0.
HWY_INLINE Vector normal_power_of_two(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, splat(-126)), power_of_two(x)); }

// Returns numerator / (1 + 2^x). The power is doubled last, so that it overflows where the exact one does.
HWY_INLINE Vector over_one_plus_power(Vector numerator, Vector x) {
  const Vector half_power = power_of_two<-1>(between(x, -100, 128));
  return hn::Div(numerator, hn::MulAdd(half_power, splat(2), splat(1)));
}

// erfc(z) = t exp(-z^2 + p(t)), where t = 2 / (2 + z). Halved, and at z = |x| / sqrt(2), it is the normal
// distribution's tail.
HWY_INLINE Vector gelu_erf(Vector x) {
  constexpr float kTwiceRootTwo = 2 * std::numbers::sqrt2_v<float>;
  const Vector t = hn::Div(splat(kTwiceRootTwo), hn::Add(hn::Abs(x), splat(kTwiceRootTwo)));
  const Vector exponent = hn::NegMulAdd(hn::Mul(x, splat(0.5F)), x, polynomial(t, core::cpu::kErfcExponent));
  const Vector tail =
      hn::Mul(t, normal_power_of_two(hn::MulAdd(exponent, splat(std::numbers::log2e_v<float>), splat(-1))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

// The rational function is the continued fraction's, which keeps small results accurate.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  constexpr float kToPower = 2 * std::numbers::log2e_v<float>;
  const Vector square = hn::Mul(x, x);
  const auto is_small = hn::Lt(square, splat(0.5F));
  const Vector power = power_of_two(hn::Mul(at_most(hn::Abs(x), splat(20)), splat(kToPower)));
  const Vector above = hn::IfThenElse(is_small, hn::Mul(x, polynomial(square, std::array{945.0F, 105.0F, 1.0F})),
                                      hn::CopySign(hn::Sub(power, splat(1)), x));
  return hn::Div(
      above, hn::IfThenElse(is_small, polynomial(square, std::array{945.0F, 420.0F, 15.0F}), hn::Add(power, splat(1))));
}

// Calls use(function) with the activation as a function of a vector.
template <typename Use>
HWY_INLINE void with_activation(const Activation& activation, const Use& use) {
  constexpr float kLog2E = std::numbers::log2e_v<float>;
  constexpr float kGelu = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  const Vector low = splat(activation.low);
  const Vector high = splat(activation.high);
  switch (activation.kind) {
    case Activation::Kind::None: return use([](Vector x) HWY_ATTR { return x; });
    case Activation::Kind::Clamp: return use([=](Vector x) HWY_ATTR { return at_most(at_least(x, low), high); });
    case Activation::Kind::LeakyRelu:
      return use([=](Vector x) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, low), x); });
    case Activation::Kind::Sigmoid:
      return use([](Vector x) HWY_ATTR { return over_one_plus_power(splat(1), hn::Mul(x, splat(-kLog2E))); });
    case Activation::Kind::Tanh: return use([](Vector x) HWY_ATTR { return hyperbolic_tangent(x); });
    case Activation::Kind::Swish:
      return use([](Vector x) HWY_ATTR { return over_one_plus_power(x, hn::Mul(x, splat(-kLog2E))); });
    case Activation::Kind::HardSwish:
      return use([](Vector x)
                     HWY_ATTR { return hn::Mul(x, between(hn::Mul(hn::Add(x, splat(3)), splat(1.0F / 6)), 0, 1)); });
    case Activation::Kind::GeluErf: return use([](Vector x) HWY_ATTR { return gelu_erf(x); });
    case Activation::Kind::GeluTanh:
      return use([](Vector x) HWY_ATTR {
        return over_one_plus_power(x, hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(kGelu * 0.044715F), splat(kGelu))));
      });
  }
}

// Holds an epilogue's bias, scale and shift for the vector of columns from `column`, of which `count` are left.
struct ColumnTerms {
  HWY_INLINE ColumnTerms(const Epilogue& epilogue, int64_t column, int64_t count)
      : bias(epilogue.bias != nullptr ? load(floats(epilogue.bias) + column, count) : splat(-0.0F)),
        scale(epilogue.scale != nullptr ? load(floats(epilogue.scale) + column, count) : splat(1)),
        shift(epilogue.shift != nullptr ? load(floats(epilogue.shift) + column, count) : splat(-0.0F)),
        is_only_bias(epilogue.scale == nullptr && epilogue.shift == nullptr) {}
  HWY_INLINE Vector apply(Vector total) const {
    const Vector biased = hn::Add(total, bias);
    return is_only_bias ? biased : hn::Add(hn::Mul(biased, scale), shift);
  }

  Vector bias;
  Vector scale;
  Vector shift;
  bool is_only_bias;
};

HWY_INLINE void transpose_square(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i % 4 * to_stride + i / 4] = from[i / 4 * from_stride + i % 4];
#else
  const hn::FixedTag<float, 4> four;
  const auto line = [&](int64_t number) HWY_ATTR { return hn::LoadU(four, from + number * from_stride); };
  const auto low_even = hn::InterleaveLower(four, line(0), line(2));
  const auto low_odd = hn::InterleaveLower(four, line(1), line(3));
  const auto high_even = hn::InterleaveUpper(four, line(0), line(2));
  const auto high_odd = hn::InterleaveUpper(four, line(1), line(3));
  hn::StoreU(hn::InterleaveLower(four, low_even, low_odd), four, to);
  hn::StoreU(hn::InterleaveUpper(four, low_even, low_odd), four, to + to_stride);
  hn::StoreU(hn::InterleaveLower(four, high_even, high_odd), four, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(four, high_even, high_odd), four, to + 3 * to_stride);
#endif
}

// Element i of each line of the source goes to line i of the result. Where those are adjacent, it goes by squares of
// four.
HWY_INLINE void copy_transposed(const float* from, int64_t line_stride, int64_t step, int64_t lines, int64_t length,
                                float* to, int64_t to_stride) {
  constexpr int64_t kLinesAhead = 8;
  const int64_t squared_length = step == 1 ? length / 4 * 4 : 0;
  for (int64_t line = 0; line < lines; line += 4) {
    const int64_t end = std::min(lines, line + 4);
    int64_t i = 0;
    for (; end - line == 4 && i < squared_length; i += 4) {
      __builtin_prefetch(from + (line + kLinesAhead + i / 4 % 4) * line_stride + i, 0, 2);
      transpose_square(from + line * line_stride + i, line_stride, to + i * to_stride + line, to_stride);
    }
    for (; i < length; ++i) {
      for (int64_t j = line; j < end; ++j) to[i * to_stride + j] = from[j * line_stride + i * step];
    }
  }
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

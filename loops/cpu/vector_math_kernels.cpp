// These kernels compute the common transcendental functions in SIMD, by polynomial approximation. Highway's are valid
// over a range, and a lane outside that range is redone by the scalar function, so no element's result depends on its
// neighbours.
#include <limits>

#include "loops/cpu/dispatch.h"
#include "loops/cpu/erfc_fit.h"
#include "loops/cpu/tile_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops/cpu/vector_math_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must come after highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename D, size_t Terms>
HWY_INLINE hn::Vec<D> polynomial(D d, hn::Vec<D> x, const std::array<float, Terms>& coefficients) {
  auto total = hn::Set(d, coefficients.back());
#pragma GCC unroll 8
  for (size_t i = Terms - 1; i > 0; --i) total = hn::MulAdd(total, x, hn::Set(d, coefficients[i - 1]));
  return total;
}

// Computes erf below 1, by a least-squares fit of erf(x) / x against x^2.
template <typename D>
HWY_INLINE hn::Vec<D> small_erf_float32(D d, hn::Vec<D> x) {
  constexpr std::array kNear = {1.1283792F,    -0.37612629F,    0.11283626F,   -0.026855398F,
                                0.0051912167F, -0.00080348278F, 7.9334226e-05F};
  return hn::Mul(x, polynomial(d, hn::Mul(x, x), kNear));
}

// From 1 to 4, this uses a least-squares fit of log erfc(x) against x - 1.
template <typename D>
HWY_INLINE hn::Vec<D> erf_float32(D d, hn::Vec<D> x) {
  constexpr std::array kFar = {-1.8496056F,   -2.6389627F,    -0.84316945F,  -0.041295841F,
                               0.0095553389F, -0.0015962123F, 0.00013195966F};
  const auto one = hn::Set(d, 1.0F);
  const auto beyond_one = hn::Sub(hn::Min(hn::Abs(x), hn::Set(d, 4.0F)), one);
  const auto far = hn::CopySignToAbs(hn::Sub(one, hn::Exp(d, polynomial(d, beyond_one, kFar))), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), one), small_erf_float32(d, x), far);
}

// Near 0 this uses 1 - erf(x), so that erfc(0) is exactly 1.
template <typename D>
HWY_INLINE hn::Vec<D> erfc_float32(D d, hn::Vec<D> x) {
  const auto two = hn::Set(d, 2.0F);
  const auto size = hn::Min(hn::Abs(x), hn::Set(d, 11.0F));
  const auto t = hn::Div(two, hn::Add(two, size));
  const auto tail = hn::Mul(t, hn::Exp(d, hn::NegMulAdd(size, size, polynomial(d, t, kErfcExponent))));
  const auto far = hn::IfThenElse(hn::IsNegative(x), hn::Sub(two, tail), tail);
  return hn::IfThenElse(hn::Lt(size, hn::Set(d, 0.5F)), hn::Sub(hn::Set(d, 1.0F), small_erf_float32(d, x)), far);
}

// Highway's Sin and Cos may miss a peak by an ulp either way, even for cos(0). Its SinCos does not, but loses relative
// accuracy near the zeros.
template <typename D>
HWY_INLINE hn::Vec<D> with_exact_peaks(D d, hn::Vec<D> wave) {
  const auto is_peak = hn::Ge(hn::Abs(wave), hn::Set(d, 1 - std::numeric_limits<hn::TFromD<D>>::epsilon()));
  return hn::IfThenElse(is_peak, hn::CopySignToAbs(hn::Set(d, 1), wave), wave);
}

template <Primitive Function, typename D>
HWY_INLINE hn::Vec<D> apply_to_vector(D d, hn::Vec<D> x) {
  if constexpr (Function == Primitive::Exp) return hn::Exp(d, x);
  if constexpr (Function == Primitive::Expm1) return hn::CopySign(hn::Expm1(d, x), x);
  if constexpr (Function == Primitive::Log) return hn::Log(d, x);
  if constexpr (Function == Primitive::Log1p) return hn::Log1p(d, x);
  if constexpr (Function == Primitive::Tanh) return hn::Tanh(d, x);
  if constexpr (Function == Primitive::Sin)
    return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, with_exact_peaks(d, hn::Sin(d, x)));
  if constexpr (Function == Primitive::Cos) return with_exact_peaks(d, hn::Cos(d, x));
  if constexpr (Function == Primitive::Erf) return erf_float32(d, x);
  if constexpr (Function == Primitive::Erfc) return erfc_float32(d, x);
}

template <typename T>
constexpr std::pair<T, T> valid_range(Primitive function) {
  using Limits = std::numeric_limits<T>;
  constexpr T kMaxExponent = sizeof(T) == 4 ? 88 : 706;
  switch (function) {
    case Primitive::Exp: return {-Limits::infinity(), kMaxExponent};
    case Primitive::Expm1: return {-kMaxExponent, kMaxExponent};
    case Primitive::Log: return {Limits::min(), Limits::max()};
    case Primitive::Log1p: return {Limits::epsilon() - 1, Limits::max() / 4};
    case Primitive::Sin:
    case Primitive::Cos: return {-4096, 4096};
    default: return {-Limits::infinity(), Limits::infinity()};
  }
}

template <typename T, Primitive Function, T (*Exact)(T)>
void map_vectors(const TileCall& call) {
  constexpr auto kRange = valid_range<T>(Function);
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* HWY_RESTRICT x = static_cast<const T*>(call.arguments[0]);
  auto* HWY_RESTRICT result = static_cast<T*>(call.result);
  const int64_t count = call.count;

  auto all_valid = hn::FirstN(d, lanes);
  const auto apply = [&](hn::Vec<decltype(d)> values) HWY_ATTR {
    const auto valid = hn::And(hn::Ge(values, hn::Set(d, kRange.first)), hn::Le(values, hn::Set(d, kRange.second)));
    all_valid = hn::And(all_valid, valid);
    return apply_to_vector<Function>(d, hn::IfThenElse(valid, values, hn::Set(d, 1)));
  };
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(apply(hn::LoadU(d, x + i)), d, result + i);
  if (i < count) hn::StoreN(apply(hn::LoadNOr(hn::Set(d, 1), d, x + i, count - i)), d, result + i, count - i);

  if (hn::AllTrue(d, all_valid)) return;
  for (i = 0; i < count; ++i) {
    if (!(x[i] >= kRange.first && x[i] <= kRange.second)) result[i] = Exact(x[i]);
  }
}

template <typename T>
ComputeKernel kernel_for_type(Primitive primitive) {
  switch (primitive) {
    case Primitive::Exp: return &map_vectors<T, Primitive::Exp, scalar::exp>;
    case Primitive::Expm1: return &map_vectors<T, Primitive::Expm1, scalar::expm1>;
    case Primitive::Log: return &map_vectors<T, Primitive::Log, scalar::log>;
    case Primitive::Log1p: return &map_vectors<T, Primitive::Log1p, scalar::log1p>;
    case Primitive::Tanh: return &map_vectors<T, Primitive::Tanh, scalar::tanh>;
    case Primitive::Sin: return &map_vectors<T, Primitive::Sin, scalar::sin>;
    case Primitive::Cos: return &map_vectors<T, Primitive::Cos, scalar::cos>;
    default: return nullptr;
  }
}

}  // namespace

ComputeKernel find_vector_math_kernel(Primitive primitive, DType dtype) {
  if (dtype == DType::Float32 && primitive == Primitive::Erf) return &map_vectors<float, Primitive::Erf, scalar::erf>;
  if (dtype == DType::Float32 && primitive == Primitive::Erfc)
    return &map_vectors<float, Primitive::Erfc, scalar::erfc>;
  if (dtype == DType::Float32) return kernel_for_type<float>(primitive);
  return dtype == DType::Float64 ? kernel_for_type<double>(primitive) : nullptr;
}

}  // namespace ndg::core::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::cpu {

ComputeKernel vector_math_kernel(Primitive primitive, DType dtype) {
  return NDG_DISPATCH(find_vector_math_kernel)(primitive, dtype);
}

}  // namespace ndg::core::cpu
#endif

// Dynamic quantisation, in two passes: one for the range, and one to round.
#include <algorithm>
#include <cmath>

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/integer/integer.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/integer/quantize_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {

// The range holds 0. Its upper end is NaN if any element is.
std::pair<float, float> range_with_zero(const float* x, int64_t count) {
  std::array lows = {splat(0), splat(0)};
  std::array highs = lows;
  auto has_nan = hn::MaskFalse(Floats());
  const auto take = [&](Vector first, Vector second) HWY_ATTR {
    lows = {hn::Min(lows[0], first), hn::Min(lows[1], second)};
    highs = {hn::Max(highs[0], first), hn::Max(highs[1], second)};
    has_nan = hn::Or(has_nan, hn::IsEitherNaN(first, second));
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) take(load(x + i), load(x + i + kLanes));
  for (; i < count; i += kLanes) take(load(x + i, count - i), splat(0));
  return {hn::ReduceMin(Floats(), hn::Min(lows[0], lows[1])),
          hn::AllFalse(Floats(), has_nan) ? hn::ReduceMax(Floats(), hn::Max(highs[0], highs[1])) : std::nanf("")};
}

void round_to_bytes(const float* x, int64_t count, Quantization to, uint8_t* codes) {
  const hn::Rebind<uint8_t, Floats> as_many;
  const Vector zero_point = splat(to.zero_point);
  const auto rounded = [&](Vector value) HWY_ATTR {
    const Vector code = hn::Add(hn::Round(hn::Div(value, splat(to.scale))), zero_point);
    const Vector inside = hn::IfThenElseZero(hn::Gt(code, splat(0)), hn::Min(code, splat(255)));
    return hn::TruncateTo(as_many, hn::BitCast(hn::RebindToUnsigned<Ints>(), hn::ConvertInRangeTo(Ints(), inside)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(rounded(load(x + i)), as_many, codes + i);
  if (i < count) hn::StoreN(rounded(load(x + i, count - i)), as_many, codes + i, count - i);
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

Quantization quantize_dynamically(const float* x, int64_t count, uint8_t* codes) {
  constexpr int64_t kElementsPerThread = 1 << 12;
  std::vector<std::pair<float, float>> ranges(
      std::clamp<int64_t>(count / kElementsPerThread, 1, ThreadLimit::current()));
  parallel_for(std::ssize(ranges), 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const Range own = share(count, part, std::ssize(ranges));
      ranges[part] = NDG_DISPATCH(range_with_zero)(x + own.begin, own.size());
    }
  });
  float low = 0;
  float high = 0;
  for (const auto& [own_low, own_high] : ranges) {
    low = std::min(low, own_low);
    if (own_high > high || std::isnan(own_high)) high = own_high;
  }
  const float scale = (high == low ? 255 : high - low) / 255;
  const float zero_point = std::rint(-low / scale);
  const Quantization found{scale, static_cast<uint8_t>(zero_point > 0 ? std::min(zero_point, 255.0F) : 0)};
  parallel_for(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
    NDG_DISPATCH(round_to_bytes)(x + begin, end - begin, found, codes + begin);
  });
  return found;
}

}  // namespace ndg::core::helpers::cpu
#endif

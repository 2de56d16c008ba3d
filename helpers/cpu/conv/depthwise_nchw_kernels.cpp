// Direct depthwise convolution of NCHW planes. Turning both images to NHWC would take longer than the work.
#include <algorithm>

#include "helpers/cpu/conv/conv.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/conv/depthwise_nchw_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// sums[i] is the sum of weights[tap] plane[i + offsets[tap]]. Both arrays have room for four more vectors.
void correlate_plane(const float* plane, const float* weights, const std::vector<int64_t>& offsets, int64_t count,
                     float* sums) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t i = 0; i < count; i += 4 * lanes) {
    std::array totals = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (size_t tap = 0; tap < offsets.size(); ++tap) {
      const auto weight = hn::Set(d, weights[tap]);
      for (int part = 0; part < 4; ++part)
        totals[part] = hn::MulAdd(weight, hn::LoadU(d, plane + i + offsets[tap] + part * lanes), totals[part]);
    }
    for (int part = 0; part < 4; ++part) hn::StoreU(totals[part], d, sums + i + part * lanes);
  }
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

// A padded plane is taken as one long row, and the results that straddle its edges are dropped.
void convolve_depthwise_nchw(const Convolution& convolution) {
  constexpr int64_t kSlack = 64;
  constexpr int64_t kMultipliesPerThread = 1 << 17;
  const Window& window = convolution.window;
  const Shape& from = convolution.input.shape;
  const Shape& to = convolution.output.shape;
  const int64_t width = to[3] + window.span(1) - 1;
  const int64_t padded_size = (to[2] + window.span(0) - 1) * width;
  std::vector<int64_t> offsets;
  for (int64_t row = 0; row < window.size[0]; ++row) {
    for (int64_t column = 0; column < window.size[1]; ++column)
      offsets.push_back(row * window.dilations[0] * width + column * window.dilations[1]);
  }
  const int64_t taps = std::ssize(offsets);
  parallel_for(to[0] * to[1], ceil_divide(kMultipliesPerThread, padded_size * taps), [&](int64_t begin, int64_t end) {
    std::vector<float> padded(padded_size + kSlack);
    std::vector<float> sums(padded_size + kSlack);
    for (int64_t plane = begin; plane < end; ++plane) {
      held_limits().check();
      const float* source = convolution.input.as<float>() + plane / (to[1] / from[1]) * from[2] * from[3];
      for (int64_t row = 0; row < from[2]; ++row)
        std::copy_n(source + row * from[3], from[3],
                    &padded[(row + window.pads_before[0]) * width + window.pads_before[1]]);
      NDG_DISPATCH(correlate_plane)
      (padded.data(), convolution.weights.as<float>() + plane % to[1] * taps, offsets, (to[2] - 1) * width + to[3],
       sums.data());
      for (int64_t row = 0; row < to[2]; ++row)
        std::copy_n(&sums[row * width], to[3], convolution.output.as<float>() + (plane * to[2] + row) * to[3]);
    }
  });
}

}  // namespace ndg::core::helpers::cpu
#endif

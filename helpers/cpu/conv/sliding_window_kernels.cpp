// Direct NHWC kernels that slide a window with the channels across the vector lanes: depthwise convolution, pooling,
// the gradient of max pooling, and the col2im that follows a GEMM in the gradient of a convolution's input.
#include <algorithm>
#include <span>

#include "helpers/cpu/conv/conv.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/conv/sliding_window_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kElementsPerThread = 1 << 16;

// A tap is an element of a window that lies inside the input.
struct Tap {
  int64_t offset;  // It counts from the window's corner.
  int64_t number;
};

size_t list_taps(const ConvGeometry& geometry, const WindowWalk& walk, Tap* taps) {
  size_t count = 0;
  int64_t number = 0;
  for (int64_t i = 0; i < geometry.window_size[0]; ++i) {
    for (int64_t j = 0; j < geometry.window_size[1]; ++j) {
      for (int64_t k = 0; k < geometry.window_size[2]; ++k, ++number) {
        if (walk.is_inside({i, j, k})) taps[count++] = {geometry.offset_of({i, j, k}), number};
      }
    }
  }
  return count;
}

// Calls visit(pixel, corner, taps) for some pixels of the result. `corner` is an offset into the input.
template <typename Visit>
void walk_windows(const ConvGeometry& geometry, int64_t begin, int64_t end, const Visit& visit) {
  Tap* taps = reinterpret_cast<Tap*>(thread_workspace(WorkspaceUse::Tiles, geometry.taps() * sizeof(Tap)));
  size_t count = 0;
  bool was_inside = false;
  WindowWalk walk(geometry, begin);
  const HeldLimits limits = held_limits();
  for (int64_t pixel = begin; pixel < end; ++pixel, walk.advance()) {
    limits.check();
    if (!walk.is_inside() || !was_inside) count = list_taps(geometry, walk, taps);
    was_inside = walk.is_inside();
    visit(pixel, walk.corner(), std::span<const Tap>(taps, count));
  }
}

template <typename Visit>
void for_each_window(const ConvGeometry& geometry, const Visit& visit) {
  parallel_for(geometry.pixels(), ceil_divide(kElementsPerThread, geometry.taps() * geometry.channels),
               [&](int64_t begin, int64_t end) HWY_ATTR { walk_windows(geometry, begin, end, visit); });
}

// Windows may overlap, so each thread has whole examples. It zeroes each, and calls add(begin, end) for its pixels.
template <typename Add>
void add_up_examples(const ConvGeometry& geometry, float* gradient, const Add& add) {
  const int64_t pixels = geometry.pixels() / geometry.batch;
  const int64_t size = geometry.input_size[0] * geometry.input_size[1] * geometry.input_size[2] * geometry.channels;
  parallel_for(geometry.batch, ceil_divide(kElementsPerThread, pixels * geometry.taps() * geometry.channels),
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t example = begin; example < end; ++example) {
                   std::fill_n(gradient + example * size, size, 0.0F);
                   add(example * pixels, (example + 1) * pixels);
                 }
               });
}

HWY_INLINE void add_run(const float* from, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(hn::Add(load(to + i), load(from + i)), to + i);
  for (; i < count; ++i) to[i] += from[i];
}

// Folds each channel of a window from `start` by step(total, element, tap, channel), and hands the totals to
// finish(total, channel). Two vectors go at a time, as each step waits for the one before.
template <typename Step, typename Finish>
HWY_INLINE void fold_channels(const float* input, int64_t corner, std::span<const Tap> taps, int64_t channels,
                              Vector start, const Step& step, const Finish& finish) {
  int64_t channel = 0;
  for (; channel + kPanelWidth <= channels; channel += kPanelWidth) {
    Vector left = start;
    Vector right = start;
    for (const Tap& tap : taps) {
      const float* from = input + (corner + tap.offset + channel);
      left = step(left, load(from), tap, channel);
      right = step(right, load(from + kLanes), tap, channel + kLanes);
    }
    finish(left, channel);
    finish(right, channel + kLanes);
  }
  for (; channel < channels; channel += kLanes) {
    Vector total = start;
    for (const Tap& tap : taps)
      total = step(total, load(input + (corner + tap.offset + channel), channels - channel), tap, channel);
    finish(total, channel);
  }
}

}  // namespace

void pool_channels(PoolKind kind, const ConvGeometry& geometry, const float* input, float* result) {
  const int64_t channels = geometry.channels;
  for_each_window(
      geometry, [=, all_taps = geometry.taps()](int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
        const auto write = [&](Vector value, int64_t channel)
                               HWY_ATTR { store(value, result + pixel * channels + channel, channels - channel); };
        if (kind == PoolKind::Max) {
          const auto larger = [](Vector total, Vector x, const Tap&, int64_t)
                                  HWY_ATTR { return hn::IfThenElse(hn::IsNaN(x), x, at_least(total, x)); };
          return fold_channels(input, corner, taps, channels, splat(-std::numeric_limits<float>::infinity()), larger,
                               write);
        }
        const Vector count = splat(static_cast<float>(kind == PoolKind::Average ? std::ssize(taps) : all_taps));
        fold_channels(
            input, corner, taps, channels, splat(0),
            [](Vector total, Vector x, const Tap&, int64_t) HWY_ATTR { return hn::Add(total, x); },
            [&](Vector total, int64_t channel) HWY_ATTR { write(hn::Div(total, count), channel); });
      });
}

// With their top bits flipped, signed codes compare as unsigned ones.
void pool_codes(uint8_t flip, const ConvGeometry& geometry, const uint8_t* input, uint8_t* result) {
  const int64_t channels = geometry.channels;
  for_each_window(geometry, [=](int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
    const auto top_bits = hn::Set(Bytes(), flip);
    for (int64_t channel = 0; channel < channels; channel += 4 * kLanes) {
      const int64_t count = std::min(4 * kLanes, channels - channel);
      auto largest = hn::Zero(Bytes());
      for (const Tap& tap : taps)
        largest =
            hn::Max(largest, hn::Xor(hn::LoadN(Bytes(), input + (corner + tap.offset + channel), count), top_bits));
      hn::StoreN(hn::Xor(largest, top_bits), Bytes(), result + pixel * channels + channel, count);
    }
  });
}

void route_to_maxima(const ConvGeometry& geometry, const float* input, const float* upstream, float* gradient) {
  const int64_t channels = geometry.channels;
  const auto route = [=](int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const int64_t left = channels - channel;
      const auto element = [&](const Tap& tap) HWY_ATTR { return load(input + (corner + tap.offset + channel), left); };
      Vector largest = splat(-std::numeric_limits<float>::infinity());
      for (const Tap& tap : taps)
        largest = hn::IfThenElse(hn::IsNaN(element(tap)), element(tap), at_least(largest, element(tap)));
      Vector unclaimed = load(upstream + pixel * channels + channel, left);
      for (const Tap& tap : taps) {
        const auto claims = hn::Or(hn::Eq(element(tap), largest), hn::IsNaN(element(tap)));
        float* to = gradient + (corner + tap.offset + channel);
        store(hn::Add(load(to, left), hn::IfThenElseZero(claims, unclaimed)), to, left);
        unclaimed = hn::IfThenZeroElse(claims, unclaimed);
      }
    }
  };
  add_up_examples(geometry, gradient,
                  [&](int64_t begin, int64_t end) HWY_ATTR { walk_windows(geometry, begin, end, route); });
}

// A GEMM gives each window's share for a block of pixels, which is added back while it is in the cache.
void gemm_and_col2im(const ConvGeometry& geometry, const PackedWeights& weights, const float* upstream,
                     float* gradient) {
  constexpr int64_t kElementsInBlock = 1 << 15;
  const int64_t channels = geometry.channels;
  const int64_t columns = weights.columns();
  const int64_t height = std::max<int64_t>(kElementsInBlock / columns, 4 * MicroKernels::kMaxRows);
  add_up_examples(geometry, gradient, [&](int64_t begin, int64_t end) HWY_ATTR {
    auto* shares = reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Panels, height * columns * sizeof(float)));
    for (int64_t first = begin; first < end; first += height) {
      const int64_t rows = std::min(height, end - first);
      sgemm({rows,
             columns,
             weights.depth(),
             {upstream + first * weights.depth(), weights.depth(), 1},
             {},
             &weights,
             shares,
             {}});
      walk_windows(geometry, first, first + rows,
                   [=](int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
                     const float* row = shares + (pixel - first) * columns;
                     for (size_t start = 0, next = 1; start < taps.size(); start = next++) {
                       const auto follows = [&](const Tap& a, const Tap& b) {
                         return b.number == a.number + 1 && b.offset == a.offset + channels;
                       };
                       while (next < taps.size() && follows(taps[next - 1], taps[next])) ++next;
                       add_run(row + taps[start].number * channels, static_cast<int64_t>(next - start) * channels,
                               gradient + (corner + taps[start].offset));
                     }
                   });
    }
  });
}

void convolve_channels(const NhwcConv& problem) {
  const int64_t channels = problem.geometry.channels;
  const float* input = problem.input;
  const float* weights = problem.weights.panel(0, 0);
  float* result = problem.result;
  for_each_window(problem.geometry, [=, epilogue = problem.epilogue, depth = problem.weights.depth()](
                                        int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
    const auto step = [&](Vector total, Vector x, const Tap& tap, int64_t channel) HWY_ATTR {
      const int64_t lane = channel & (kPanelWidth - 1);
      return hn::MulAdd(x, load(weights + (channel - lane) * depth + tap.number * kPanelWidth + lane), total);
    };
    with_activation(epilogue.activation, [&](const auto& function) HWY_ATTR {
      fold_channels(input, corner, taps, channels, splat(0), step, [&](Vector total, int64_t channel) HWY_ATTR {
        const int64_t left = channels - channel;
        Vector value = ColumnTerms(epilogue, channel, left).apply(total);
        if (epilogue.residual != nullptr)
          value = hn::Add(value, load(floats(epilogue.residual) + pixel * channels + channel, left));
        store(function(value), result + pixel * channels + channel, left);
      });
    });
  });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void pool_nhwc(PoolKind kind, const ConvGeometry& geometry, const float* input, float* result) {
  NDG_DISPATCH(pool_channels)(kind, geometry, input, result);
}
void max_pool_codes_nhwc(DType dtype, const ConvGeometry& geometry, const uint8_t* input, uint8_t* result) {
  NDG_DISPATCH(pool_codes)(dtype == DType::Int8 ? 0x80 : 0, geometry, input, result);
}
void max_pool_gradient_nhwc(const ConvGeometry& geometry, const float* input, const float* upstream, float* gradient) {
  NDG_DISPATCH(route_to_maxima)(geometry, input, upstream, gradient);
}

void conv_input_gradient_nhwc(const ConvGeometry& geometry, const PackedWeights& weights, const float* upstream,
                              float* gradient) {
  NDG_DISPATCH(gemm_and_col2im)(geometry, weights, upstream, gradient);
}

void convolve_depthwise_nhwc(const NhwcConv& problem) { NDG_DISPATCH(convolve_channels)(problem); }

}  // namespace ndg::core::helpers::cpu
#endif

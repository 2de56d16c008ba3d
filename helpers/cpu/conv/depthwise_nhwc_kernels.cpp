// Pooling, depthwise convolution and the gradients of windows, in which each channel is on its own.
#include <algorithm>
#include <span>

#include "helpers/cpu/gemm/micro_kernels.h"
#include "helpers/cpu/gemm/sgemm.h"
#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/conv/depthwise_nhwc_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kElementsPerThread = 1 << 16;

// An element of a window that lies inside the input.
struct Tap {
  int64_t offset;  // From the window's corner.
  int64_t number;
};

size_t list_taps(const ConvGeometry& images, const WindowWalk& walk, Tap* taps) {
  size_t count = 0;
  int64_t number = 0;
  for (int64_t i = 0; i < images.window_size[0]; ++i) {
    for (int64_t j = 0; j < images.window_size[1]; ++j) {
      for (int64_t k = 0; k < images.window_size[2]; ++k, ++number) {
        if (walk.is_inside({i, j, k})) taps[count++] = {images.offset_of({i, j, k}), number};
      }
    }
  }
  return count;
}

// Calls visit(pixel, corner, taps) for some pixels of the result. `corner` is an offset into the input.
template <typename Visit>
void walk_windows(const ConvGeometry& images, int64_t begin, int64_t end, const Visit& visit) {
  Tap* taps = reinterpret_cast<Tap*>(thread_workspace(WorkspaceUse::Tiles, images.taps() * sizeof(Tap)));
  size_t count = 0;
  bool was_inside = false;
  WindowWalk walk(images, begin);
  const HeldLimits limits = held_limits();
  for (int64_t pixel = begin; pixel < end; ++pixel, walk.advance()) {
    limits.check();
    if (!walk.is_inside() || !was_inside) count = list_taps(images, walk, taps);
    was_inside = walk.is_inside();
    visit(pixel, walk.corner(), std::span<const Tap>(taps, count));
  }
}

template <typename Visit>
void for_each_window(const ConvGeometry& images, const Visit& visit) {
  parallel_for(images.pixels(), ceil_divide(kElementsPerThread, images.taps() * images.channels),
               [&](int64_t begin, int64_t end) HWY_ATTR { walk_windows(images, begin, end, visit); });
}

// Windows may overlap, so each thread has whole examples. It zeroes each, and calls add(begin, end) for its pixels.
template <typename Add>
void add_up_examples(const ConvGeometry& images, float* gradient, const Add& add) {
  const int64_t pixels = images.pixels() / images.batch;
  const int64_t size = images.input_size[0] * images.input_size[1] * images.input_size[2] * images.channels;
  parallel_for(images.batch, ceil_divide(kElementsPerThread, pixels * images.taps() * images.channels),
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

void pool_channels(PoolKind kind, const ConvGeometry& images, const float* input, float* result) {
  const int64_t channels = images.channels;
  for_each_window(
      images, [=, all_taps = images.taps()](int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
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

void route_to_maxima(const ConvGeometry& images, const float* input, const float* upstream, float* gradient) {
  const int64_t channels = images.channels;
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
  add_up_examples(images, gradient,
                  [&](int64_t begin, int64_t end) HWY_ATTR { walk_windows(images, begin, end, route); });
}

// A product gives each window's share for a block of pixels, which is added back while it is in the cache.
void spread_back(const ConvGeometry& images, const PackedWeights& weights, const float* upstream, float* gradient) {
  constexpr int64_t kElementsInBlock = 1 << 15;
  const int64_t channels = images.channels;
  const int64_t columns = weights.columns();
  const int64_t height = std::max<int64_t>(kElementsInBlock / columns, 4 * TileKernels::kMaxRows);
  add_up_examples(images, gradient, [&](int64_t begin, int64_t end) HWY_ATTR {
    auto* shares = reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Panels, height * columns * sizeof(float)));
    for (int64_t first = begin; first < end; first += height) {
      const int64_t rows = std::min(height, end - first);
      run_dense({rows,
                 columns,
                 weights.depth(),
                 {upstream + first * weights.depth(), weights.depth(), 1},
                 {},
                 &weights,
                 shares,
                 {}});
      walk_windows(images, first, first + rows, [=](int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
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

void convolve_channels(const ConvolutionLayer& layer) {
  const int64_t channels = layer.images.channels;
  const float* input = layer.input;
  const float* weights = layer.weights.panel(0, 0);
  float* result = layer.result;
  for_each_window(layer.images, [=, epilogue = layer.epilogue, depth = layer.weights.depth()](
                                    int64_t pixel, int64_t corner, std::span<const Tap> taps) HWY_ATTR {
    const auto step = [&](Vector total, Vector x, const Tap& tap, int64_t channel) HWY_ATTR {
      const int64_t lane = channel & (kPanelWidth - 1);
      return hn::MulAdd(x, load(weights + (channel - lane) * depth + tap.number * kPanelWidth + lane), total);
    };
    with_activation(epilogue, [&](const auto& function) HWY_ATTR {
      fold_channels(input, corner, taps, channels, splat(0), step, [&](Vector total, int64_t channel) HWY_ATTR {
        const int64_t left = channels - channel;
        Vector value = ColumnTerms(epilogue, channel, left).apply(total);
        if (epilogue.residual != nullptr)
          value = hn::Add(value, load(epilogue.residual + pixel * channels + channel, left));
        store(function(value), result + pixel * channels + channel, left);
      });
    });
  });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

HWY_EXPORT(pool_channels);
HWY_EXPORT(route_to_maxima);
HWY_EXPORT(spread_back);
HWY_EXPORT(convolve_channels);

void run_pool(PoolKind kind, const ConvGeometry& images, const float* input, float* result) {
  HWY_DYNAMIC_DISPATCH(pool_channels)(kind, images, input, result);
}
void run_max_pool_gradient(const ConvGeometry& images, const float* input, const float* upstream, float* gradient) {
  HWY_DYNAMIC_DISPATCH(route_to_maxima)(images, input, upstream, gradient);
}

void run_input_gradient(const ConvGeometry& images, const PackedWeights& weights, const float* upstream,
                        float* gradient) {
  HWY_DYNAMIC_DISPATCH(spread_back)(images, weights, upstream, gradient);
}

void run_depthwise(const ConvolutionLayer& layer) { HWY_DYNAMIC_DISPATCH(convolve_channels)(layer); }

}  // namespace ndg::core::helpers::cpu
#endif

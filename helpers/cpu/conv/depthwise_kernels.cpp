// Depthwise convolution over one or two axes, of floats or of 8-bit codes. A patch of a panel's channels is copied as
// floats with its padding, so that one loop with no tests serves borders and both types. Sums of codes stay exact,
// since no window is large enough to reach 2^24.
#include <algorithm>

#include "helpers/cpu/conv/conv.h"
#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "helpers/cpu/integer/integer.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/conv/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPixels = 8;  // This many neighbours along a line are summed at once, and share their inputs.

// This is one vector's channels along one line of the result. The weights and the totals have a panel's width.
struct Line {
  const ConvGeometry& geometry;
  const float* patch;
  int64_t patch_line;  // This is the distance between the lines that a window reads.
  const float* weights;
  int64_t pixels;
  float* totals;
};

// A width of 0 stands for any window, stride and dilation.
template <int Width, int Stride, bool AsIntegers>
HWY_FLATTEN void convolve_line(const Line& line) {
  const int64_t width = line.geometry.window_size[2];
  const int64_t step = Width > 0 ? Stride * kLanes : line.geometry.stride[2] * kLanes;
  for (int64_t first = 0; first < line.pixels; first += kPixels) {
    std::array<Vector, kPixels> totals;
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) totals[pixel] = splat(0);
    const float* x = line.patch + first * step;
    const float* weights = line.weights;
    for (int64_t left = line.geometry.window_size[1]; left > 0;
         --left, x += line.patch_line, weights += width * kPanelWidth) {
      const auto add_tap = [&](int64_t tap, const float* from) HWY_ATTR {
        const Vector weight = load(weights + tap * kPanelWidth);
#pragma GCC unroll 8
        for (int pixel = 0; pixel < kPixels; ++pixel)
          totals[pixel] = hn::MulAdd(load(from + pixel * step), weight, totals[pixel]);
      };
      if constexpr (Width > 0) {
#pragma GCC unroll 8
        for (int tap = 0; tap < Width; ++tap) add_tap(tap, x + tap * kLanes);
      } else {
        for (int64_t tap = 0; tap < width; ++tap) add_tap(tap, x + tap * line.geometry.dilation[2] * kLanes);
      }
    }
    float* to = line.totals + first * kPanelWidth;
#pragma GCC unroll 8
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      store(AsIntegers ? hn::BitCast(Floats(), hn::ConvertInRangeTo(Ints(), totals[pixel])) : totals[pixel],
            to + pixel * kPanelWidth);
    }
  }
}

template <bool AsIntegers>
auto line_kernel(const ConvGeometry& geometry) {
  const auto is = [&](int64_t width, int64_t stride) {
    return geometry.window_size[2] == width && geometry.stride[2] == stride && geometry.dilation[2] == 1;
  };
  return is(3, 1)   ? &convolve_line<3, 1, AsIntegers>
         : is(3, 2) ? &convolve_line<3, 2, AsIntegers>
         : is(5, 1) ? &convolve_line<5, 1, AsIntegers>
         : is(5, 2) ? &convolve_line<5, 2, AsIntegers>
         : is(7, 1) ? &convolve_line<7, 1, AsIntegers>
                    : &convolve_line<0, 0, AsIntegers>;
}

class FloatImages {
 public:
  static constexpr bool kIsInteger = false;

  explicit FloatImages(const NhwcConv& problem) : problem_(problem) {}

  const float* weights(int64_t panel, float* /*room*/) const { return problem_.weights.panel(0, panel); }
  auto reader() const {
    return [input = problem_.input](int64_t offset, int64_t count) HWY_ATTR { return load(input + offset, count); };
  }
  const float* input() const { return problem_.input; }
  const float* result() const { return problem_.result; }
  void finish(const float* totals, int64_t pixel, int64_t pixels, int64_t channel, int64_t count) const {
    const int64_t channels = problem_.geometry.channels;
    const int64_t offset = pixel * channels + channel;
    kernels_.finish(totals, kPanelWidth, problem_.result + offset, channels, pixels, count,
                    advanced(problem_.epilogue, channel, offset));
  }

 private:
  const NhwcConv& problem_;
  const MicroKernels& kernels_ = micro_kernels();
};

class CodeImages {
 public:
  static constexpr bool kIsInteger = true;

  CodeImages(const IntegerConv& problem, const uint8_t* weights) : problem_(problem), weights_(weights) {}

  const float* weights(int64_t panel, float* room) const {
    const int64_t channels = problem_.geometry.channels;
    const Words flip = hn::Set(Ints(), -lowest_code(problem_.weights_dtype));
    const uint8_t* zero_points = problem_.weights_zero_points;
    for (int64_t channel = panel * kPanelWidth; channel < std::min(channels, (panel + 1) * kPanelWidth);
         channel += kLanes) {
      const auto unsigned_at = [&](const uint8_t* row)
                                   HWY_ATTR { return hn::Xor(load_codes(row + channel, channels - channel), flip); };
      const Words zero = zero_points != nullptr ? unsigned_at(zero_points) : flip;
      for (int64_t tap = 0; tap < problem_.geometry.taps(); ++tap) {
        store(hn::ConvertTo(Floats(), hn::Sub(unsigned_at(weights_ + tap * channels), zero)),
              room + tap * kPanelWidth + channel % kPanelWidth);
      }
    }
    return room;
  }
  auto reader() const {
    const int32_t shift = -lowest_code(problem_.input_dtype);
    return [input = problem_.input, bits = std::bit_cast<int32_t>(0x1p23F) | shift,
            zero = 0x1p23F + static_cast<float>(problem_.input_zero_point + shift)](int64_t offset,
                                                                                    int64_t count) HWY_ATTR {
      return hn::Sub(hn::BitCast(Floats(), hn::Xor(load_codes(input + offset, count), hn::Set(Ints(), bits))),
                     splat(zero));
    };
  }
  void finish(const float* totals, int64_t pixel, int64_t pixels, int64_t channel, int64_t count) const {
    std::array<int32_t, kPanelWidth> bias{};
    const int32_t* given = problem_.epilogue.bias;
    const bool is_whole = given != nullptr && count == kPanelWidth;
    if (given != nullptr && !is_whole) std::copy_n(given + channel, count, bias.begin());
    finish_({reinterpret_cast<const int32_t*>(totals), is_whole ? given + channel : bias.data(), pixel, pixels, channel,
             count},
            problem_.epilogue);
  }

 private:
  const IntegerConv& problem_;
  const uint8_t* weights_;
  FinishTile finish_ = tile_finisher();
};

// Cuts each image of the result into tiles, whose patches of the input about fill the first-level cache.
struct Tiling {
  explicit Tiling(const ConvGeometry& geometry)
      : width(std::min(geometry.result_size[2],
                       ceil_divide(geometry.result_size[1] > 1 ? 32 : 128, geometry.stride[2] * kPixels) * kPixels)),
        across(ceil_divide(geometry.result_size[2], width)),
        patch_width((ceil_divide(width, kPixels) * kPixels - 1) * geometry.stride[2] + geometry.span(2)) {
    constexpr int64_t kPatchPixels = 480;
    const int64_t lines =
        std::max<int64_t>((kPatchPixels / patch_width - geometry.span(1)) / geometry.stride[1] + 1, 4);
    down = ceil_divide(geometry.result_size[1], lines);
    height = ceil_divide(geometry.result_size[1], down);
    down = ceil_divide(geometry.result_size[1], height);
    patch_height = (height - 1) * geometry.stride[1] + geometry.span(1);
  }

  int64_t width;
  int64_t across;
  int64_t patch_width;
  int64_t height;
  int64_t down;
  int64_t patch_height;
};

template <typename Images>
class Tiles {
 public:
  Tiles(const ConvGeometry& geometry, const Tiling& tiling, const Images& images)
      : geometry_(geometry), tiling_(tiling), images_(images) {
    const int64_t patch = tiling.patch_height * tiling.patch_width * kLanes;
    const int64_t totals = (tiling.height * tiling.width + kPixels) * kPanelWidth;
    patch_ = reinterpret_cast<float*>(
        thread_workspace(WorkspaceUse::Tiles, (patch + totals + geometry.taps() * kPanelWidth) * sizeof(float)));
    totals_ = patch_ + patch;
    weights_ = totals_ + totals;
  }

  void run(int64_t tile, int64_t panel) const {
    const auto [_, height, width] = geometry_.result_size;
    const auto [example, y, x] = corner_of(tile);
    const int64_t lines = std::min(tiling_.height, height - y);
    const int64_t pixels = std::min(tiling_.width, width - x);
    const int64_t channel = panel * kPanelWidth;
    const int64_t count = std::min(kPanelWidth, geometry_.channels - channel);
    const float* weights = images_.weights(panel, weights_);
    const int64_t patch_line = tiling_.patch_width * kLanes;
    const int64_t first = (example * height + y) * width + x;
    for (int64_t lane = 0; lane < count; lane += kLanes) {
      read_patch(example * geometry_.batch_stride + channel + lane, y, x, lines, count - lane);
      const int64_t next_channel = channel + lane + kLanes;
      const int64_t next_patch = next_channel < geometry_.channels ? start_of_patch({example, y, x}) + next_channel
                                                                   : start_of_patch(corner_of(tile + 1));
      for (int64_t line = 0; line < lines; ++line) {
        if ((channel + lane) % kFloatsInLine == 0)
          fetch_results((first + line * width) * geometry_.channels + channel + lane, pixels);
        if (next_channel % kFloatsInLine == 0 || next_channel >= geometry_.channels)
          fetch_patch(next_patch, share(tiling_.patch_height, line, lines));
        convolve_({geometry_, patch_ + line * geometry_.stride[1] * patch_line, geometry_.dilation[1] * patch_line,
                   weights + lane, pixels, totals_ + line * pixels * kPanelWidth + lane});
      }
    }
    if (pixels == width) return images_.finish(totals_, first, lines * pixels, channel, count);
    for (int64_t line = 0; line < lines; ++line)
      images_.finish(totals_ + line * pixels * kPanelWidth, first + line * width, pixels, channel, count);
  }

 private:
  static constexpr int64_t kFloatsInLine = 16;

  struct Corner {
    int64_t example;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / tiling_.across / tiling_.down, tile / tiling_.across % tiling_.down * tiling_.height,
            tile % tiling_.across * tiling_.width};
  }

  int64_t start_of_patch(const Corner& corner) const {
    return corner.example * geometry_.batch_stride +
           (corner.y * geometry_.stride[1] - geometry_.padding[1]) * geometry_.input_stride[1] +
           (corner.x * geometry_.stride[2] - geometry_.padding[2]) * geometry_.input_stride[2];
  }

  // A tile takes one cache line from each pixel, which the hardware does not foresee. These two prefetch those of
  // floats. Images of codes are a quarter of the size, and mostly stay in the cache.
  HWY_INLINE void fetch_patch([[maybe_unused]] int64_t start, [[maybe_unused]] Range rows) const {
    if constexpr (!Images::kIsInteger) {
      const int64_t pixels = std::min(tiling_.patch_width, geometry_.input_size[2] + geometry_.padding[2]);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const float* line = images_.input() + (start + row * geometry_.input_stride[1]);
        for (int64_t i = 0; i < pixels; ++i) __builtin_prefetch(line + i * geometry_.input_stride[2], 0, 2);
      }
    }
  }
  HWY_INLINE void fetch_results([[maybe_unused]] int64_t start, [[maybe_unused]] int64_t pixels) const {
    if constexpr (!Images::kIsInteger) {
      for (int64_t i = 0; i < pixels; ++i) __builtin_prefetch(images_.result() + start + i * geometry_.channels, 1, 2);
    }
  }

  HWY_FLATTEN void read_patch(int64_t start, int64_t y, int64_t x, int64_t lines, int64_t count) const {
    const auto read = images_.reader();
    const int64_t top = y * geometry_.stride[1] - geometry_.padding[1];
    const int64_t left = x * geometry_.stride[2] - geometry_.padding[2];
    const int64_t width = tiling_.patch_width;
    const int64_t step = geometry_.input_stride[2];
    const Range inside = {std::clamp<int64_t>(-left, 0, width),
                          std::clamp<int64_t>(geometry_.input_size[2] - left, 0, width)};
    float* to = patch_;
    for (int64_t row = top; row < top + (lines - 1) * geometry_.stride[1] + geometry_.span(1);
         ++row, to += width * kLanes) {
      const Range own = row >= 0 && row < geometry_.input_size[1] ? inside : Range{};
      const int64_t corner = start + row * geometry_.input_stride[1] + left * step;
      for (int64_t i = 0; i < own.begin; ++i) store(splat(0), to + i * kLanes);
      for (int64_t i = own.begin; i < own.end; ++i) store(read(corner + i * step, count), to + i * kLanes);
      for (int64_t i = own.end; i < width; ++i) store(splat(0), to + i * kLanes);
    }
  }

  const ConvGeometry& geometry_;
  const Tiling& tiling_;
  const Images& images_;
  void (*convolve_)(const Line&) = line_kernel<Images::kIsInteger>(geometry_);
  float* patch_;
  float* totals_;
  float* weights_;
};

template <typename Images>
void convolve_tiles(const ConvGeometry& geometry, const Images& images) {
  constexpr int64_t kMultipliesPerThread = 1 << 15;
  const Tiling tiling(geometry);
  const int64_t panels = ceil_divide(geometry.channels, kPanelWidth);
  const int64_t count = geometry.batch * tiling.down * tiling.across * panels;
  const int64_t parts =
      std::clamp<int64_t>(geometry.pixels() * geometry.channels * geometry.taps() / kMultipliesPerThread, 1,
                          std::min<int64_t>(count, ThreadLimit::current()));
  parallel_tasks(
      parts, [&](int64_t part) { return share(count, part, parts).size(); },
      [&](Tasks& tasks) {
        const Tiles tiles(geometry, tiling, images);
        while (const std::optional<Tasks::Task> task = tasks.next()) {
          const int64_t number = share(count, task->part, parts).begin + task->number;
          tiles.run(number / panels, number % panels);
        }
      });
}

}  // namespace

void convolve_tiles_of_floats(const NhwcConv& problem) { convolve_tiles(problem.geometry, FloatImages(problem)); }
void convolve_tiles_of_codes(const IntegerConv& problem, const uint8_t* weights) {
  convolve_tiles(problem.geometry, CodeImages(problem, weights));
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

bool suits_depthwise_tiles(const ConvGeometry& geometry) {
  constexpr int64_t kMaxTaps = 256;
  constexpr int64_t kMaxSpan = 256;
  constexpr int64_t kMaxStride = 4;
  const bool is_flat = geometry.input_size[0] == 1 && geometry.result_size[0] == 1 && geometry.window_size[0] == 1 &&
                       geometry.padding[0] == 0;
  return is_flat && geometry.taps() <= kMaxTaps && std::max(geometry.span(1), geometry.span(2)) <= kMaxSpan &&
         std::max(geometry.stride[1], geometry.stride[2]) <= kMaxStride &&
         geometry.span(1) * geometry.span(2) <= 16 * geometry.taps();
}

void convolve_depthwise_tiled(const NhwcConv& problem) { NDG_DISPATCH(convolve_tiles_of_floats)(problem); }
void convolve_codes_depthwise(const IntegerConv& problem, const uint8_t* weights) {
  NDG_DISPATCH(convolve_tiles_of_codes)(problem, weights);
}

}  // namespace ndg::core::helpers::cpu
#endif

// Winograd's F(4x4, 3x3): a 4 x 4 square of the result costs 36 multiplications for each channel and filter, not 144.
// The weights are transformed as they are used. That costs less than reading transformed ones, which are four times
// the size, and lets them stay in the layout of the direct kernel.
//
// The method mixes all of a square's 6 x 6 inputs, so its rounding errors follow the largest of them, and an infinity
// or a NaN spreads. Each square is therefore checked, and is computed directly if that could show in a result.
#include <algorithm>
#include <cmath>

#include "helpers/cpu/conv/conv.h"
#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/conv/winograd_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPoints = 36;
constexpr int64_t kChunk = 64;  // This many channels are multiplied at a time.
constexpr int64_t kSquaresInBlock = 60;

using Three = std::array<Vector, 3>;
using Four = std::array<Vector, 4>;
using Six = std::array<Vector, 6>;

// The three transforms are for the points 0, 1, -1, 2, -2 and infinity.
HWY_INLINE Six transform_input(const Six& x) {
  const Vector even_one = hn::MulAdd(splat(-4), x[2], x[4]);
  const Vector odd_one = hn::MulAdd(splat(-4), x[1], x[3]);
  const Vector even_two = hn::Sub(x[4], x[2]);
  const Vector odd_two = hn::Sub(x[3], x[1]);
  return {hn::MulAdd(splat(-4), hn::Sub(x[2], x[0]), even_two),
          hn::Add(even_one, odd_one),
          hn::Sub(even_one, odd_one),
          hn::MulAdd(splat(2), odd_two, even_two),
          hn::NegMulAdd(splat(2), odd_two, even_two),
          hn::MulAdd(splat(-4), odd_two, hn::Sub(x[5], x[3]))};
}

// Its usual factors of 1/4, -1/6 and 1/24 are left to the result's transform, which runs far less often.
HWY_INLINE Six transform_weights(const Three& w) {
  const Vector even_one = hn::Add(w[0], w[2]);
  const Vector even_two = hn::MulAdd(splat(4), w[2], w[0]);
  return {w[0],
          hn::Add(even_one, w[1]),
          hn::Sub(even_one, w[1]),
          hn::MulAdd(splat(2), w[1], even_two),
          hn::NegMulAdd(splat(2), w[1], even_two),
          w[2]};
}

HWY_INLINE Four transform_result(const Six& m) {
  const Vector sum_one = hn::Mul(hn::Add(m[1], m[2]), splat(-1.0F / 6));
  const Vector gap_one = hn::Mul(hn::Sub(m[1], m[2]), splat(-1.0F / 6));
  const Vector sum_two = hn::Add(m[3], m[4]);
  const Vector gap_two = hn::Sub(m[3], m[4]);
  return {hn::MulAdd(splat(0.25F), m[0], hn::MulAdd(splat(1.0F / 24), sum_two, sum_one)),
          hn::MulAdd(splat(1.0F / 12), gap_two, gap_one), hn::MulAdd(splat(1.0F / 6), sum_two, sum_one),
          hn::MulAdd(splat(1.0F / 3), gap_two, hn::Add(gap_one, m[5]))};
}

// Applies a transform down the columns of read(row, column), and then along the rows, into write(row, column, value).
template <size_t In, size_t Out, typename Read, typename Write>
HWY_INLINE void transform_square(std::array<Vector, Out> (*transform)(const std::array<Vector, In>&), const Read& read,
                                 const Write& write) {
  std::array<std::array<Vector, In>, Out> halfway;
#pragma GCC unroll 6
  for (size_t column = 0; column < In; ++column) {
    std::array<Vector, In> line;
#pragma GCC unroll 6
    for (size_t row = 0; row < In; ++row) line[row] = read(row, column);
    const std::array<Vector, Out> done = transform(line);
#pragma GCC unroll 6
    for (size_t row = 0; row < Out; ++row) halfway[row][column] = done[row];
  }
#pragma GCC unroll 6
  for (size_t row = 0; row < Out; ++row) {
    const std::array<Vector, Out> done = transform(halfway[row]);
#pragma GCC unroll 6
    for (size_t column = 0; column < Out; ++column) write(row, column, done[column]);
  }
}

// One thread works on blocks of squares with this. Each buffer has a plane for each point, and the planes are an odd
// number of cache lines apart.
class Block {
 public:
  Block(const NhwcConv& problem, int64_t max_squares)
      : problem_(problem),
        geometry_(problem.geometry),
        across_(ceil_divide(geometry_.result_size[2], 4)),
        down_(ceil_divide(geometry_.result_size[1], 4)),
        chunks_(ceil_divide(geometry_.channels, kChunk)),
        input_plane_(spread_stride(max_squares * kChunk)),
        inputs_(reinterpret_cast<float*>(
            thread_workspace(WorkspaceUse::Tiles, chunks_ * kPoints * input_plane_ * sizeof(float)))),
        weights_(reinterpret_cast<float*>(thread_workspace(
            WorkspaceUse::Panels,
            (kPoints * (kWeightPlane + kTotalPlane) + room_to_widen(problem.weights)) * sizeof(float)))),
        totals_(weights_ + kPoints * kWeightPlane) {}

  void hold(Range squares, const Rectangle& /*own*/) {
    squares_ = squares;
    for (int64_t square = 0; square < squares.size(); ++square)
      read_square(locate(squares.begin + square), inputs_ + square * kChunk);
  }

  void run(int64_t panel) {
    panel_ = problem_.weights.rows(0, panel, 0, problem_.weights.depth(), totals_ + kPoints * kTotalPlane);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) multiply(squares_.size(), chunk);
    for (int64_t square = 0; square < squares_.size(); ++square)
      write_square(locate(squares_.begin + square), panel, totals_ + square * kPanelWidth);
  }

 private:
  static constexpr int64_t kWeightPlane = spread_stride(kChunk * kPanelWidth);
  static constexpr int64_t kTotalPlane = spread_stride(kSquaresInBlock * kPanelWidth);

  struct Corner {
    int64_t example;
    int64_t y;
    int64_t x;
  };

  static int64_t room_to_widen(const PackedWeights& weights) {
    return weights.small() != nullptr ? PackedWeights::room_for(weights.depth()) : 0;
  }

  Corner locate(int64_t square) const {
    return {square / across_ / down_, square / across_ % down_ * 4, square % across_ * 4};
  }

  const float* pixel_at(int64_t example, int64_t y, int64_t x) const {
    return problem_.input + example * geometry_.batch_stride + y * geometry_.input_stride[1] +
           x * geometry_.input_stride[2];
  }

  HWY_FLATTEN void read_square(const Corner& corner, float* to) const {
    std::array<const float*, kPoints> pixels{};
    for (int64_t point = 0; point < kPoints; ++point) {
      const int64_t y = corner.y + point / 6 - geometry_.padding[1];
      const int64_t x = corner.x + point % 6 - geometry_.padding[2];
      if (y >= 0 && y < geometry_.input_size[1] && x >= 0 && x < geometry_.input_size[2])
        pixels[point] = pixel_at(corner.example, y, x);
    }
    const int64_t plane = input_plane_;
    for (int64_t channel = 0; channel < geometry_.channels; channel += kLanes) {
      float* planes = to + channel / kChunk * kPoints * plane + channel % kChunk;
      const int64_t left = geometry_.channels - channel;
      transform_square(
          transform_input,
          [&](size_t row, size_t column) HWY_ATTR {
            const float* pixel = pixels[row * 6 + column];
            return pixel != nullptr ? load(pixel + channel, left) : splat(0);
          },
          [&](size_t row, size_t column, Vector value) HWY_ATTR { store(value, planes + (row * 6 + column) * plane); });
    }
  }

  HWY_FLATTEN void prepare_weights(const float* first, int64_t depth) const {
    const int64_t tap_stride = geometry_.channels * kPanelWidth;
    float* planes = weights_;
    for (int64_t offset = 0; offset < depth * kPanelWidth; offset += kLanes) {
      transform_square(
          transform_weights,
          [&](size_t row, size_t column) HWY_ATTR { return load(first + (row * 3 + column) * tap_stride + offset); },
          [&](size_t row, size_t column, Vector value)
              HWY_ATTR { store(value, planes + (row * 6 + column) * kWeightPlane + offset); });
    }
  }

  void multiply(int64_t squares, int64_t chunk) const {
    const int64_t depth = std::min(kChunk, geometry_.channels - chunk * kChunk);
    const float* first = panel_ + chunk * kChunk * kPanelWidth;
    prepare_weights(first, depth);
    // Each of the next chunk's nine taps is fetched during four of the points.
    const float* next =
        chunk + 1 < chunks_ ? first + kChunk * kPanelWidth : panel_ + problem_.weights.depth() * kPanelWidth;
    const int64_t height = kernels_.strip_height(squares);
    for (int64_t point = 0; point < kPoints; ++point) {
      const float* ahead = next + (point / 4 * geometry_.channels + point % 4 * kChunk / 4) * kPanelWidth;
      for (int64_t square = 0; square < squares; square += height) {
        kernels_.whole[std::min(height, squares - square)](
            {.a = inputs_ + (chunk * kPoints + point) * input_plane_ + square * kChunk,
             .a_stride = kChunk,
             .panel = weights_ + point * kWeightPlane,
             .depth = depth,
             .result = totals_ + point * kTotalPlane + square * kPanelWidth,
             .result_stride = kPanelWidth,
             .adds = chunk > 0,
             .fetch = square == 0 ? reinterpret_cast<const char*>(ahead) : nullptr,
             .fetch_step = square == 0 ? kPanelWidth * 2 : 0});
      }
    }
  }

  // Returns whether the first rows and columns of the square can be trusted. A result's error is about 1e-7 of the
  // largest total that it is made from, and by chance one in 25 is under 1/2048 of that. Many more than that, at one
  // pixel or of one filter, mean that some windows hold far less than the rest of the square.
  HWY_FLATTEN bool transform_totals(const float* from, int64_t rows, int64_t columns, float* square) const {
    std::array<int64_t, 16> small_at_pixel{};
    int64_t filters_in_use = 0;
    bool is_trusted = true;
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      std::array<Vector, 6> largest;
      transform_square(
          transform_result,
          [&](size_t row, size_t column) HWY_ATTR {
            const Vector total = load(from + (row * 6 + column) * kTotalPlane + lane);
            largest[row] = column == 0 ? hn::Abs(total) : hn::Max(largest[row], hn::Abs(total));
            return total;
          },
          [&](size_t row, size_t column, Vector value)
              HWY_ATTR { store(value, square + (row * 4 + column) * kPanelWidth + lane); });
      for (size_t row = 1; row < largest.size(); ++row) largest[0] = hn::Max(largest[0], largest[row]);
      // Totals that are near overflowing make this infinite, and then no result passes. Nor does a NaN.
      const Vector bar = hn::Mul(largest[0], splat(1 << 10));
      filters_in_use += kLanes - static_cast<int64_t>(hn::CountTrue(Floats(), hn::Eq(bar, splat(0))));
      Vector small_in_filter = splat(0);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t pixel = row * 4; pixel < row * 4 + columns; ++pixel) {
          const Vector margin = hn::MulSub(hn::Abs(load(square + pixel * kPanelWidth + lane)), splat(1 << 21), bar);
          const auto is_small = hn::Not(hn::Ge(margin, splat(0)));
          small_at_pixel[pixel] += static_cast<int64_t>(hn::CountTrue(Floats(), is_small));
          small_in_filter = hn::MaskedAddOr(small_in_filter, is_small, small_in_filter, splat(1));
        }
      }
      const int64_t too_many = rows * columns / 4 + 2;
      is_trusted = is_trusted && hn::AllTrue(Floats(), hn::Lt(small_in_filter, splat(static_cast<float>(too_many))));
    }
    return is_trusted && std::ranges::max(small_at_pixel) <= filters_in_use / 2;
  }

  void convolve_directly(const Corner& corner, int64_t rows, int64_t columns, float* square) const {
    std::fill_n(square, 16 * kPanelWidth, 0);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t y = corner.y + row + tap / 3 - geometry_.padding[1];
        const int64_t x = corner.x + tap % 3 - geometry_.padding[2];
        const Range inside = {std::max<int64_t>(-x, 0), std::min(columns, geometry_.input_size[2] - x)};
        if (y < 0 || y >= geometry_.input_size[1] || inside.size() <= 0) continue;
        kernels_.whole[inside.size()]({.a = pixel_at(corner.example, y, x + inside.begin),
                                       .a_stride = geometry_.input_stride[2],
                                       .panel = panel_ + tap * geometry_.channels * kPanelWidth,
                                       .depth = geometry_.channels,
                                       .result = square + (row * 4 + inside.begin) * kPanelWidth,
                                       .result_stride = kPanelWidth,
                                       .adds = true});
      }
    }
  }

  void write_square(const Corner& corner, int64_t panel, const float* from) const {
    const Epilogue epilogue = problem_.epilogue;
    const int64_t filters = problem_.weights.columns();
    const auto [_, height, width] = geometry_.result_size;
    const int64_t rows = std::min<int64_t>(4, height - corner.y);
    const int64_t columns = std::min<int64_t>(4, width - corner.x);
    HWY_ALIGN std::array<float, 16 * kPanelWidth> square;
    if (!transform_totals(from, rows, columns, square.data())) convolve_directly(corner, rows, columns, square.data());
    const int64_t first = ((corner.example * height + corner.y) * width + corner.x) * filters;
    float* result = problem_.result;
    with_activation(epilogue.activation, [&](const auto& function) HWY_ATTR {
      for (int64_t filter = panel * kPanelWidth; filter < std::min(filters, (panel + 1) * kPanelWidth);
           filter += kLanes) {
        const int64_t left = filters - filter;
        const ColumnTerms terms(epilogue, filter, left);
        for (int64_t row = 0; row < rows; ++row) {
          for (int64_t column = 0; column < columns; ++column) {
            const int64_t offset = first + (row * width + column) * filters + filter;
            Vector value = terms.apply(load(&square[(row * 4 + column) * kPanelWidth + filter % kPanelWidth]));
            if (epilogue.residual != nullptr) value = hn::Add(value, load(floats(epilogue.residual) + offset, left));
            store(function(value), result + offset, left);
          }
        }
      }
    });
  }

  const MicroKernels& kernels_ = micro_kernels();
  const NhwcConv& problem_;
  const ConvGeometry& geometry_;
  int64_t across_;
  int64_t down_;
  int64_t chunks_;
  int64_t input_plane_;
  Range squares_{};
  const float* panel_ = nullptr;
  float* inputs_;   // [chunk, point, square, channel]
  float* weights_;  // [point, channel, filter]
  float* totals_;   // [point, square, filter]
};

}  // namespace

// Threads that share squares each transform the same input, and those that share filters the same weights.
void convolve_squares(const NhwcConv& problem) {
  const ConvGeometry& geometry = problem.geometry;
  const int64_t squares =
      geometry.batch * ceil_divide(geometry.result_size[1], 4) * ceil_divide(geometry.result_size[2], 4);
  const int64_t panels = ceil_divide(problem.weights.columns(), kPanelWidth);
  const Grid grid(squares, panels, ThreadLimit::current(), [](int64_t own_squares, int64_t own_panels) {
    const int64_t filters = own_panels * kPanelWidth;
    return own_squares * (filters + 16) + ceil_divide(own_squares, kSquaresInBlock) * filters * 10;
  });
  const int64_t height = grid.even_height(kSquaresInBlock);
  grid.run(height, [&] { return Block(problem, height); });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void convolve_winograd(const NhwcConv& problem) { NDG_DISPATCH(convolve_squares)(problem); }

bool gives_exact_totals(const PackedWeights& weights) {
  const int64_t panels = weights.groups() * ceil_divide(weights.columns(), panel_width());
  std::vector<float> room(weights.small() != nullptr ? PackedWeights::room_for(weights.depth()) : 0);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const std::span rows(weights.rows(0, panel, 0, weights.depth(), room.data()), weights.depth() * panel_width());
    if (!std::ranges::all_of(rows, [](float weight) { return weight * 256 == std::rint(weight * 256); })) return false;
  }
  return true;
}

// The costs are in multiplications for each channel and filter. Transforming the weights costs as much as 10 more
// squares do.
bool suits_winograd(const ConvGeometry& geometry, const PackedWeights& weights) {
  constexpr ConvGeometry::Sizes kOnes = {1, 1, 1};
  constexpr int64_t kMinChannels = 16;
  const int64_t squares =
      geometry.batch * ceil_divide(geometry.result_size[1], 4) * ceil_divide(geometry.result_size[2], 4);
  const double transforms =
      16.0 / static_cast<double>(geometry.channels) + 16.0 / static_cast<double>(weights.columns());
  return geometry.window_size == ConvGeometry::Sizes{1, 3, 3} && geometry.stride == kOnes &&
         geometry.dilation == kOnes && geometry.input_size[0] == 1 && geometry.result_size[0] == 1 &&
         weights.groups() == 1 && geometry.channels >= kMinChannels &&
         36 * (static_cast<double>(squares) * (1 + transforms) + 10) < 9 * static_cast<double>(geometry.pixels());
}

}  // namespace ndg::core::helpers::cpu
#endif

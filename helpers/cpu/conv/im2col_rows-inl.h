// An implicit GEMM makes its im2col matrix with this, one block at a time.
#if defined(NDGRAPH_IM2COL_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NDGRAPH_IM2COL_ROWS_INL_H
#undef NDGRAPH_IM2COL_ROWS_INL_H
#else
#define NDGRAPH_IM2COL_ROWS_INL_H
#endif

#include <cstring>
#include <span>

#include "helpers/cpu/conv/geometry.h"
#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {

// Copies a run of `Size` to 2 `Size` bytes from each row, as two pieces that may overlap.
template <int64_t Size>
HWY_INLINE void copy_short_runs(const uint8_t* from, int64_t from_stride, int64_t count, int64_t rows, uint8_t* to,
                                int64_t to_stride) {
  if constexpr (Size > 1) {
    if (count < Size) return copy_short_runs<Size / 2>(from, from_stride, count, rows, to, to_stride);
  }
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    std::memcpy(to, from, Size);
    std::memcpy(to + count - Size, from + count - Size, Size);
  }
}

// These two may write whole vectors, so up to one past the end.
template <typename T>
HWY_INLINE void copy_runs(const T* from, int64_t from_stride, int64_t count, int64_t rows, T* to, int64_t to_stride) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  // Only AVX-512 can load a part of a vector of bytes quickly.
  constexpr bool kOverlaps = sizeof(T) == 1 && HWY_TARGET > HWY_AVX3;
  if constexpr (sizeof(T) == 1) {
    if (count < kCount) return copy_short_runs<kCount / 2>(from, from_stride, count, rows, to, to_stride);
  }
  const int64_t whole = count / kCount * kCount;
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    for (int64_t i = 0; i < whole; i += kCount) hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
    if (whole == count) continue;
    kOverlaps ? hn::StoreU(hn::LoadU(tag, from + count - kCount), tag, to + count - kCount)
              : hn::StoreU(hn::LoadN(tag, from + whole, count % kCount), tag, to + whole);
  }
}

template <typename T>
HWY_INLINE void fill_run(T value, int64_t count, T* to) {
  const hn::ScalableTag<T> tag;
  for (int64_t i = 0; i < count; i += hn::MaxLanes(tag)) hn::StoreU(hn::Set(tag, value), tag, to + i);
}

// The im2col matrix has a row for each pixel of the result, which holds the input under its window.
template <typename T>
class Im2colRows {
 public:
  Im2colRows(const ConvGeometry& geometry, const T* input, int64_t channels, T padding)
      : geometry_(geometry), input_(input), channels_(channels), padding_(padding) {}

  static const Matrix* in_place(int64_t /*rows*/) { return nullptr; }

  // The last line of a window is the one that no earlier window has read.
  std::span<const T> after(Range rows) const {
    const ConvGeometry::Sizes& window = geometry_.window_size;
    const int64_t offset =
        WindowWalk(geometry_, rows.end).corner() + geometry_.offset_of({window[0] - 1, window[1] - 1, window[2] - 1});
    if (offset < 0) return {};
    return {input_ + offset, static_cast<size_t>(rows.size() * geometry_.stride[2] * channels_)};
  }

  void copy(Range rows, Range depth, T* to, int64_t stride) const {
    const ConvGeometry& geometry = geometry_;
    const bool joins_lines = geometry.dilation[2] == 1 && geometry.input_stride[2] == channels_;
    const Runs runs = runs_within(depth, joins_lines);
    WindowWalk walk(geometry, rows.begin);
    const int64_t step = geometry.stride[2] * geometry.input_stride[2];
    for (int64_t left = rows.size(); left > 0;) {
      const int64_t inside = std::min(left, walk.count_inside_along_line());
      const int64_t count = std::max<int64_t>(inside, 1);
      for (const Run& run : runs) {
        const int64_t from = walk.corner() + run.from;  // No pointer may hold this, if it is far into the padding.
        if (!walk.is_line_inside(run.tap) || (inside == 0 && !joins_lines && !walk.is_inside(run.tap))) {
          for (int64_t row = 0; row < count; ++row) fill_run(padding_, run.count, to + row * stride + run.to);
        } else if (inside > 0 || !joins_lines) {
          copy_runs(input_ + from, step, run.count, count, to + run.to, stride);
        } else {
          copy_across_border(from, walk.position_in_line() * channels_ + run.skipped, run.count, to + run.to);
        }
      }
      walk.advance(count);
      to += count * stride;
      left -= count;
    }
  }

 private:
  // A run is some adjacent elements of a row, which start in this tap of the window.
  struct Run {
    ConvGeometry::Sizes tap;
    int64_t skipped;  // So many elements after the tap's start are before the run's.
    int64_t from;
    int64_t to;
    int64_t count;
  };
  using Runs = SmallVector<Run, 64>;

  // The run starts so many elements into a line of the input, and may start before it or end after it.
  void copy_across_border(int64_t from, int64_t start, int64_t count, T* to) const {
    const int64_t begin = std::clamp<int64_t>(-start, 0, count);
    const int64_t end = std::clamp<int64_t>(geometry_.input_size[2] * channels_ - start, begin, count);
    fill_run(padding_, begin, to);
    if (end > begin) copy_runs(input_ + (from + begin), 0, end - begin, 1, to + begin, 0);
    fill_run(padding_, count - end, to + end);
  }

  Runs runs_within(Range depth, bool joins_lines) const {
    const ConvGeometry::Sizes& window = geometry_.window_size;
    const int64_t taps_in_run = joins_lines ? window[2] : 1;
    const int64_t length = taps_in_run * channels_;
    Runs runs;
    int64_t start = depth.begin > 0 ? depth.begin / length * length : 0;
    for (ConvGeometry::Sizes tap = start > 0 ? geometry_.tap(start / channels_) : ConvGeometry::Sizes();
         start < depth.end; start += length) {
      const int64_t begin = std::max(start, depth.begin);
      runs.push_back({tap, begin - start, geometry_.offset_of(tap) + begin - start, begin - depth.begin,
                      std::min(start + length, depth.end) - begin});
      tap[2] += taps_in_run;
      for (int axis = 2; axis > 0 && tap[axis] == window[axis]; ++tap[--axis]) tap[axis] = 0;
    }
    return runs;
  }

  const ConvGeometry& geometry_;
  const T* input_;
  int64_t channels_;
  T padding_;
};

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

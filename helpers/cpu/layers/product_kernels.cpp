// Dense layers, and convolutions as products of their unfolded input, which is made a block at a time.
#include <algorithm>
#include <span>

#include "helpers/cpu/layers/tiles.h"
#include "libnd4j/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/layers/product_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/layers/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kProductsPerThread = 1 << 16;
constexpr int64_t kSmallBlock = 6 << 10;  // Elements, which fit the first-level cache.

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

Range share(int64_t count, int64_t part, int64_t parts) { return {count * part / parts, count * (part + 1) / parts}; }

// These two write whole vectors, so up to one past the end.
HWY_INLINE void copy_run(const float* from, int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) store(load(from + i, count - i), to + i);
}

HWY_INLINE void zero_run(int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) store(splat(0), to + i);
}

class MatrixRows {
 public:
  explicit MatrixRows(const Matrix& matrix) : matrix_(matrix) {}

  // Rows a multiple of 2 KiB apart would evict each other from the first-level cache.
  const Matrix* in_place(int64_t rows) const {
    return matrix_.column_stride == 1 && (matrix_.row_stride % 512 != 0 || rows <= 4) ? &matrix_ : nullptr;
  }

  // Roughly the memory that as many rows again come from. It is only ever fetched, so it may pass the end.
  std::span<const float> after(Range rows) const {
    return {matrix_.data + rows.end * matrix_.row_stride,
            static_cast<size_t>(rows.size() * std::max<int64_t>(matrix_.row_stride, 0))};
  }

  void copy(Range rows, Range depth, float* to, int64_t stride) const {
    for (int64_t row = rows.begin; row < rows.end; ++row, to += stride) {
      const float* from = matrix_.data + row * matrix_.row_stride + depth.begin * matrix_.column_stride;
      if (matrix_.column_stride == 1) {
        copy_run(from, depth.size(), to);
      } else {
        for (int64_t k = 0; k < depth.size(); ++k) to[k] = from[k * matrix_.column_stride];
      }
    }
  }

 private:
  Matrix matrix_;
};

// A row for each pixel of the result, which holds the input under its window.
class UnfoldedRows {
 public:
  UnfoldedRows(const Images& images, const float* input, int64_t channels)
      : images_(images), input_(input), channels_(channels) {}

  static const Matrix* in_place(int64_t /*rows*/) { return nullptr; }

  // The last line of a window is the one that no earlier window has read.
  std::span<const float> after(Range rows) const {
    const Images::Sizes& window = images_.window_size;
    const int64_t offset =
        WindowWalk(images_, rows.end).corner() + images_.offset_of({window[0] - 1, window[1] - 1, window[2] - 1});
    return {input_ + offset, static_cast<size_t>(rows.size() * images_.stride[2] * channels_)};
  }

  void copy(Range rows, Range depth, float* to, int64_t stride) const {
    const Images& images = images_;
    const Runs lines = runs_within(depth, images.dilation[2] == 1 && images.input_stride[2] == channels_);
    const Runs taps = runs_within(depth, false);
    WindowWalk walk(images, rows.begin);
    for (int64_t row = 0; row < rows.size(); ++row, to += stride, walk.advance()) {
      if (walk.is_inside()) {
        for (const Run& run : lines) copy_run(input_ + (walk.corner() + run.from), run.count, to + run.to);
        continue;
      }
      for (const Run& run : taps)
        walk.is_inside(run.tap) ? copy_run(input_ + (walk.corner() + run.from), run.count, to + run.to)
                                : zero_run(run.count, to + run.to);
    }
  }

 private:
  // Adjacent elements of a row, which start in this tap of the window.
  struct Run {
    Images::Sizes tap;
    int64_t from;
    int64_t to;
    int64_t count;
  };
  using Runs = SmallVector<Run, 64>;

  Runs runs_within(Range depth, bool joins_lines) const {
    const Images::Sizes& window = images_.window_size;
    const int64_t taps_in_run = joins_lines ? window[2] : 1;
    const int64_t length = taps_in_run * channels_;
    Runs runs;
    int64_t start = depth.begin > 0 ? depth.begin / length * length : 0;
    for (Images::Sizes tap = start > 0 ? images_.tap(start / channels_) : Images::Sizes(); start < depth.end;
         start += length) {
      const int64_t begin = std::max(start, depth.begin);
      runs.push_back({tap, images_.offset_of(tap) + begin - start, begin - depth.begin,
                      std::min(start + length, depth.end) - begin});
      tap[2] += taps_in_run;
      for (int axis = 2; axis > 0 && tap[axis] == window[axis]; ++tap[--axis]) tap[axis] = 0;
    }
    return runs;
  }

  const Images& images_;
  const float* input_;
  int64_t channels_;
};

// Each thread takes a rectangle of the result. It keeps a block of the left factor in the second-level cache, and
// passes the panels by it, fetching the next while it multiplies one.
template <typename Rows>
class BlockedProduct {
 public:
  BlockedProduct(const DenseLayer& layer, const Rows& rows, int64_t group, int64_t result_stride)
      : layer_(layer), rows_(rows), group_(group), result_stride_(result_stride) {}

  void run() const {
    const int64_t panels = ceil_divide(layer_.columns, kPanelWidth);
    const int64_t work = std::max<int64_t>(layer_.rows, 4) * panels * kPanelWidth * layer_.depth;
    if (work < 2 * kProductsPerThread) return run_part({0, layer_.rows}, {0, panels});
    const int64_t threads = std::min<int64_t>(ThreadLimit::current(), work / kProductsPerThread);
    const int64_t down = threads_down(threads, panels);
    const int64_t across = std::min(threads / down, panels);
    parallel_for(down * across, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part)
        run_part(share(layer_.rows, part / across, down), share(panels, part % across, across));
    });
  }

 private:
  // What to fetch during a block: the panels in turn and then this one, or else the next block's input.
  struct Ahead {
    const float* panel = nullptr;
    std::span<const float> rows{};
  };

  // A thread's time is its arithmetic, and the reading of its rows and columns, each of which costs as much as
  // multiplying by some 24 of the other.
  int64_t threads_down(int64_t threads, int64_t panels) const {
    const auto time = [&](int64_t down) {
      const int64_t rows = ceil_divide(layer_.rows, down);
      const int64_t columns = ceil_divide(panels, threads / down) * kPanelWidth;
      return rows * columns + 24 * (rows + columns);
    };
    int64_t best = 1;
    for (int64_t down = 2; down <= std::min(threads, layer_.rows); ++down)
      best = time(down) <= time(best) ? down : best;
    return best;
  }

  void run_part(Range rows, Range panels) const {
    if (layer_.depth <= kDeepestChunk && rows.size() <= kernels_.most_rows)
      return run_block(rows, panels, {0, layer_.depth}, {});
    const int64_t chunks = ceil_divide(layer_.depth, kDeepestChunk);
    const int64_t cache = second_level_cache_bytes() / sizeof(float);
    const bool weights_stay_in_cache =
        layer_.weights != nullptr && panels.size() * kPanelWidth * layer_.depth <= cache / 2;
    const int64_t strips = std::max<int64_t>(
        2, (weights_stay_in_cache ? kSmallBlock : cache * 2 / 5) * chunks / layer_.depth / kernels_.most_rows);
    const int64_t blocks = ceil_divide(rows.size(), strips * kernels_.most_rows);
    const int64_t height = ceil_divide(ceil_divide(rows.size(), blocks), kernels_.most_rows) * kernels_.most_rows;
    for (int64_t row = rows.begin; row < rows.end; row += height) {
      const Range block{row, std::min(rows.end, row + height)};
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        Ahead ahead;
        if (weights_stay_in_cache && row > rows.begin) {
          ahead.rows = rows_.after(block);
        } else if (layer_.weights != nullptr) {
          ahead.panel = layer_.weights->panel(group_, panels.begin) +
                        share(layer_.depth, (chunk + 1) % chunks, chunks).begin * kPanelWidth;
        }
        run_block(block, panels, share(layer_.depth, chunk, chunks), ahead);
      }
    }
  }

  Matrix left_block(Range rows, Range depth) const {
    if (const Matrix* matrix = rows_.in_place(rows.size()))
      return {matrix->data + rows.begin * matrix->row_stride + depth.begin, matrix->row_stride, 1};
    const int64_t stride = spread_stride(depth.size());
    auto* block = reinterpret_cast<float*>(
        thread_workspace(WorkspaceUse::Tiles, (rows.size() * stride + kLanes) * sizeof(float)));
    rows_.copy(rows, depth, block, stride);
    return {block, stride, 1};
  }

  const float* right_panel(int64_t panel, Range depth, int64_t columns) const {
    if (layer_.weights != nullptr) return layer_.weights->panel(group_, panel) + depth.begin * kPanelWidth;
    const Matrix& b = layer_.b;
    auto* packed =
        reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Panels, depth.size() * kPanelWidth * sizeof(float)));
    pack_panel(b.data + depth.begin * b.row_stride + panel * kPanelWidth * b.column_stride, b.row_stride,
               b.column_stride, depth.size(), columns, packed);
    return packed;
  }

  void run_block(Range rows, Range panels, Range depth, const Ahead& ahead) const {
    constexpr int64_t kLine = 64;
    const Matrix a = left_block(rows, depth);
    const int64_t height = kernels_.strip_height(rows.size());
    int64_t fetch_step = 0;
    if (ahead.panel != nullptr)
      fetch_step = ceil_divide(2 * kPanelWidth * sizeof(float), ceil_divide(rows.size(), height));
    if (!ahead.rows.empty())
      fetch_step =
          ceil_divide(2 * ahead.rows.size_bytes(), ceil_divide(rows.size(), height) * panels.size() * depth.size());
    fetch_step = std::min(fetch_step, kLine);
    Epilogue epilogue;
    Tile tile{.a = nullptr,
              .a_stride = a.row_stride,
              .panel = nullptr,
              .depth = depth.size(),
              .result = nullptr,
              .result_stride = result_stride_,
              .adds = depth.begin > 0,
              .epilogue = depth.end == layer_.depth ? &epilogue : nullptr,
              .fetch = reinterpret_cast<const char*>(ahead.rows.data()),
              .fetch_step = fetch_step};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t column = panel * kPanelWidth;
      const int64_t columns = std::min(kPanelWidth, layer_.columns - column);
      tile.panel = right_panel(panel, depth, columns);
      if (ahead.panel != nullptr)
        tile.fetch = reinterpret_cast<const char*>(panel + 1 < panels.end ? tile.panel + layer_.depth * kPanelWidth
                                                                          : ahead.panel);
      for (int64_t row = 0; row < rows.size(); row += height) {
        const int64_t offset = (rows.begin + row) * result_stride_ + column;
        epilogue = layer_.epilogue.from(column, offset);
        tile.a = a.data + row * a.row_stride;
        tile.result = layer_.result + offset;
        kernels_.multiply(tile, std::min(height, rows.size() - row), columns);
        tile.fetch += depth.size() / 2 * fetch_step;
      }
    }
  }

  const TileKernels& kernels_ = tile_kernels();
  const DenseLayer& layer_;
  const Rows& rows_;
  int64_t group_;
  int64_t result_stride_;
};

// Whether the unfolded input is the input itself.
bool is_pointwise(const Images& images) {
  int64_t stride = images.input_stride[2];
  for (int axis = 2; axis >= 0; stride *= images.input_size[axis--]) {
    const bool is_even =
        images.input_size[axis] == 1 || (images.input_stride[axis] == stride && images.stride[axis] == 1);
    if (!is_even || images.result_size[axis] != images.input_size[axis] || images.padding[axis] != 0) return false;
  }
  return images.taps() == 1 && (images.batch == 1 || images.batch_stride == stride);
}

}  // namespace

void multiply_dense(const DenseLayer& layer) { BlockedProduct(layer, MatrixRows(layer.a), 0, layer.columns).run(); }

void convolve_groups(const ConvolutionLayer& layer) {
  const Images& images = layer.images;
  const int64_t groups = layer.weights.groups();
  const int64_t channels = images.channels / groups;
  const int64_t filters = layer.weights.columns();
  const int64_t threads = ThreadLimit::current();
  // Many groups are shared among the threads, and few have the threads in turn.
  parallel_for(groups, groups >= 4 * threads ? 1 : groups, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const float* input = layer.input + group * channels;
      const int64_t column = group * filters;
      const DenseLayer product{images.pixels(),
                               filters,
                               layer.weights.depth(),
                               {},
                               {},
                               &layer.weights,
                               layer.result + column,
                               layer.epilogue.from(column, column)};
      if (is_pointwise(images)) {
        BlockedProduct(product, MatrixRows({input, images.input_stride[2], 1}), group, groups * filters).run();
      } else {
        BlockedProduct(product, UnfoldedRows(images, input, channels), group, groups * filters).run();
      }
    }
  });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

HWY_EXPORT(multiply_dense);
HWY_EXPORT(convolve_groups);

void run_dense(const DenseLayer& layer) { HWY_DYNAMIC_DISPATCH(multiply_dense)(layer); }
void run_convolution(const ConvolutionLayer& layer) { HWY_DYNAMIC_DISPATCH(convolve_groups)(layer); }

void run_epilogue(float* result, int64_t rows, int64_t columns, const Epilogue& epilogue) {
  constexpr int64_t kElementsPerThread = 1 << 14;
  parallel_for(rows, ceil_divide(kElementsPerThread, columns), [&](int64_t begin, int64_t end) {
    tile_kernels().finish(result + begin * columns, columns, result + begin * columns, columns, end - begin, columns,
                          epilogue.from(0, begin * columns));
  });
}

}  // namespace ndg::core::helpers::cpu
#endif

// Dense layers, and convolutions as products of their unfolded input, which is made a block at a time.
#include <algorithm>
#include <span>

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/gemm/sgemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kProductsPerThread = 1 << 16;
constexpr int64_t kSmallBlock = 6 << 10;  // Elements, which fit the first-level cache.

// These two write whole vectors, so up to one past the end.
HWY_INLINE void copy_runs(const float* from, int64_t from_stride, int64_t count, int64_t rows, float* to,
                          int64_t to_stride) {
  const int64_t whole = count / kLanes * kLanes;
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    for (int64_t i = 0; i < whole; i += kLanes) store(load(from + i), to + i);
    if (whole < count) store(hn::LoadN(Floats(), from + whole, count % kLanes), to + whole);
  }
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
    const float* from = matrix_.data + rows.begin * matrix_.row_stride + depth.begin * matrix_.column_stride;
    if (matrix_.column_stride == 1) return copy_runs(from, matrix_.row_stride, depth.size(), rows.size(), to, stride);
    copy_transposed(from, matrix_.column_stride, matrix_.row_stride, depth.size(), rows.size(), to, stride);
  }

 private:
  Matrix matrix_;
};

// A row for each pixel of the result, which holds the input under its window.
class UnfoldedRows {
 public:
  UnfoldedRows(const ConvGeometry& images, const float* input, int64_t channels)
      : images_(images), input_(input), channels_(channels) {}

  static const Matrix* in_place(int64_t /*rows*/) { return nullptr; }

  // The last line of a window is the one that no earlier window has read.
  std::span<const float> after(Range rows) const {
    const ConvGeometry::Sizes& window = images_.window_size;
    const int64_t offset =
        WindowWalk(images_, rows.end).corner() + images_.offset_of({window[0] - 1, window[1] - 1, window[2] - 1});
    return {input_ + offset, static_cast<size_t>(rows.size() * images_.stride[2] * channels_)};
  }

  void copy(Range rows, Range depth, float* to, int64_t stride) const {
    const ConvGeometry& images = images_;
    const Runs lines = runs_within(depth, images.dilation[2] == 1 && images.input_stride[2] == channels_);
    const Runs taps = runs_within(depth, false);
    WindowWalk walk(images, rows.begin);
    const int64_t step = images.stride[2] * images.input_stride[2];
    for (int64_t left = rows.size(); left > 0;) {
      const int64_t inside = std::min(left, walk.count_inside());
      const int64_t count = std::max<int64_t>(inside, 1);
      for (const Run& run : inside > 0 ? lines : taps) {
        inside > 0 || walk.is_inside(run.tap)
            ? copy_runs(input_ + (walk.corner() + run.from), step, run.count, count, to + run.to, stride)
            : zero_run(run.count, to + run.to);
      }
      walk.advance(count);
      to += count * stride;
      left -= count;
    }
  }

 private:
  // Adjacent elements of a row, which start in this tap of the window.
  struct Run {
    ConvGeometry::Sizes tap;
    int64_t from;
    int64_t to;
    int64_t count;
  };
  using Runs = SmallVector<Run, 64>;

  Runs runs_within(Range depth, bool joins_lines) const {
    const ConvGeometry::Sizes& window = images_.window_size;
    const int64_t taps_in_run = joins_lines ? window[2] : 1;
    const int64_t length = taps_in_run * channels_;
    Runs runs;
    int64_t start = depth.begin > 0 ? depth.begin / length * length : 0;
    for (ConvGeometry::Sizes tap = start > 0 ? images_.tap(start / channels_) : ConvGeometry::Sizes();
         start < depth.end; start += length) {
      const int64_t begin = std::max(start, depth.begin);
      runs.push_back({tap, images_.offset_of(tap) + begin - start, begin - depth.begin,
                      std::min(start + length, depth.end) - begin});
      tap[2] += taps_in_run;
      for (int axis = 2; axis > 0 && tap[axis] == window[axis]; ++tap[--axis]) tap[axis] = 0;
    }
    return runs;
  }

  const ConvGeometry& images_;
  const float* input_;
  int64_t channels_;
};

// One group's product, over one chunk of its depth.
template <typename Rows>
struct Product {
  const DenseLayer& layer;
  const Rows& rows;
  int64_t group;
  int64_t result_stride;
  Range depth{};
  bool weights_stay_in_cache = false;
};

// One thread's work. It keeps a block of the left factor in the cache and passes the panels by it. Meanwhile it fetches
// the next panel, or the next block's input if the panels are in the cache already.
template <typename Rows>
class BlockProduct : Product<Rows> {
  using Product<Rows>::layer, Product<Rows>::rows, Product<Rows>::group, Product<Rows>::result_stride,
      Product<Rows>::depth, Product<Rows>::weights_stay_in_cache;

 public:
  explicit BlockProduct(const Product<Rows>& product) : Product<Rows>(product) {}

  void hold(Range block, const Rectangle& own) {
    block_ = block;
    own_ = own;
    left_ = left_block();
    height_ = kernels_.strip_height(block.size());
    strips_ = block.size() == height_ ? 1 : ceil_divide(block.size(), height_);
    next_input_ = weights_stay_in_cache && block.begin > own.rows.begin ? rows.after(block) : std::span<const float>();
    fetch_step_ = 0;
    if (!next_input_.empty()) {
      fetch_step_ = ceil_divide(2 * next_input_.size_bytes(), strips_ * own.panels.size() * depth.size());
    } else if (layer.weights != nullptr && strips_ > 1) {
      fetch_step_ = ceil_divide(2 * kPanelWidth * sizeof(float), strips_);
    }
    fetch_step_ = std::min(fetch_step_, kLine);
  }

  void run(int64_t panel) const {
    const int64_t column = panel * kPanelWidth;
    const int64_t columns = std::min(kPanelWidth, layer.columns - column);
    Epilogue epilogue;
    Tile tile{.a = left_.data,
              .a_stride = left_.row_stride,
              .panel = right_panel(panel, columns),
              .depth = depth.size(),
              .result = nullptr,
              .result_stride = result_stride,
              .adds = depth.begin > 0,
              .epilogue = depth.end == layer.depth ? &epilogue : nullptr,
              .fetch = fetch_step_ > 0 ? first_fetched(panel) : nullptr,
              .fetch_step = fetch_step_};
    for (int64_t row = block_.begin; row < block_.end; row += height_) {
      const int64_t offset = row * result_stride + column;
      epilogue = layer.epilogue.from(column, offset);
      tile.a = left_.data + (row - block_.begin) * left_.row_stride;
      tile.result = layer.result + offset;
      kernels_.multiply(tile, std::min(height_, block_.end - row), columns);
      tile.fetch += depth.size() / 2 * fetch_step_;
    }
  }

 private:
  static constexpr int64_t kLine = 64;

  Matrix left_block() const {
    if (const Matrix* matrix = rows.in_place(block_.size()))
      return {matrix->data + block_.begin * matrix->row_stride + depth.begin, matrix->row_stride, 1};
    const int64_t stride = spread_stride(depth.size() + kLanes);
    auto* block =
        reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Tiles, block_.size() * stride * sizeof(float)));
    rows.copy(block_, depth, block, stride);
    return {block, stride, 1};
  }

  const float* right_panel(int64_t panel, int64_t columns) const {
    if (layer.weights != nullptr) return layer.weights->panel(group, panel) + depth.begin * kPanelWidth;
    const Matrix& b = layer.b;
    auto* packed =
        reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Panels, depth.size() * kPanelWidth * sizeof(float)));
    pack_panel(b.data + depth.begin * b.row_stride + panel * kPanelWidth * b.column_stride, b.row_stride,
               b.column_stride, depth.size(), columns, packed);
    return packed;
  }

  const char* first_fetched(int64_t panel) const {
    if (!next_input_.empty()) {
      return reinterpret_cast<const char*>(next_input_.data()) +
             (panel - own_.panels.begin) * strips_ * (depth.size() / 2) * fetch_step_;
    }
    const bool is_last = panel + 1 == own_.panels.end;
    const int64_t row = is_last && block_.end == own_.rows.end ? depth.end % layer.depth : depth.begin;
    return reinterpret_cast<const char*>(layer.weights->panel(group, is_last ? own_.panels.begin : panel + 1) +
                                         row * kPanelWidth);
  }

  const TileKernels& kernels_ = tile_kernels();
  Range block_{};
  Rectangle own_{};
  Matrix left_{};
  int64_t height_ = 0;
  int64_t strips_ = 0;
  std::span<const float> next_input_;
  int64_t fetch_step_ = 0;
};

template <typename Rows>
void multiply(Product<Rows> product) {
  const DenseLayer& layer = product.layer;
  const int64_t panels = ceil_divide(layer.columns, kPanelWidth);
  const int64_t work = std::max<int64_t>(layer.rows, 4) * panels * kPanelWidth * layer.depth;
  if (work < 2 * kProductsPerThread && layer.depth <= kMaxChunkDepth) {
    product.depth = {0, layer.depth};
    BlockProduct whole(product);
    whole.hold({0, layer.rows}, {{0, layer.rows}, {0, panels}});
    for (int64_t panel = 0; panel < panels; ++panel) whole.run(panel);
    return;
  }
  // A thread's time is its arithmetic, and the reading of its rows and columns, each of which costs as much as
  // multiplying by some 24 of the other.
  const Grid grid(layer.rows, panels, std::clamp<int64_t>(work / kProductsPerThread, 1, ThreadLimit::current()),
                  [](int64_t rows, int64_t own) { return rows * own * kPanelWidth + 24 * (rows + own * kPanelWidth); });
  const int64_t chunks = ceil_divide(layer.depth, kMaxChunkDepth);
  const int64_t cache = second_level_cache_bytes() / sizeof(float);
  const int64_t strip = tile_kernels().max_rows;
  product.weights_stay_in_cache =
      layer.weights != nullptr && grid.max_panels() * kPanelWidth * layer.depth <= cache / 2;
  const int64_t block = product.weights_stay_in_cache ? kSmallBlock : cache * 2 / 5;
  const int64_t strips = std::max<int64_t>(2, block * chunks / layer.depth / strip);
  const int64_t height = ceil_divide(grid.even_height(strips * strip), strip) * strip;
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    product.depth = share(layer.depth, chunk, chunks);
    grid.run(height, [&] { return BlockProduct(product); });
  }
}

// Whether the unfolded input is the input itself.
bool is_pointwise(const ConvGeometry& images) {
  int64_t stride = images.input_stride[2];
  for (int axis = 2; axis >= 0; stride *= images.input_size[axis--]) {
    const bool is_even =
        images.input_size[axis] == 1 || (images.input_stride[axis] == stride && images.stride[axis] == 1);
    if (!is_even || images.result_size[axis] != images.input_size[axis] || images.padding[axis] != 0) return false;
  }
  return images.taps() == 1 && (images.batch == 1 || images.batch_stride == stride);
}

}  // namespace

void multiply_dense(const DenseLayer& layer) { multiply<MatrixRows>({layer, MatrixRows(layer.a), 0, layer.columns}); }

void convolve_groups(const ConvolutionLayer& layer) {
  const ConvGeometry& images = layer.images;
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
        multiply<MatrixRows>({product, MatrixRows({input, images.input_stride[2], 1}), group, groups * filters});
      } else {
        multiply<UnfoldedRows>({product, UnfoldedRows(images, input, channels), group, groups * filters});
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

// SGEMM, blocked for the caches as in GotoBLAS, and convolution as an implicit GEMM, whose im2col matrix is made one
// block at a time.
#include <algorithm>
#include <span>
#include "helpers/cpu/conv/conv.h"

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "helpers/cpu/gemm/small_weights.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/gemm/sgemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/conv/im2col_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMultipliesPerThread = 1 << 16;
constexpr int64_t kSmallBlock = 6 << 10;  // This many elements fit the L1 cache.

bool has_float_panels(const Sgemm& problem) {
  return problem.weights != nullptr && problem.weights->small() == nullptr;
}

class MatrixRows {
 public:
  explicit MatrixRows(const Matrix& matrix) : matrix_(matrix) {}

  // Rows a multiple of 2 KiB apart would evict each other from the first-level cache.
  const Matrix* in_place(int64_t rows) const {
    return matrix_.column_stride == 1 && (matrix_.row_stride % 512 != 0 || rows <= 4) ? &matrix_ : nullptr;
  }

  // Returns roughly the memory that the next rows come from. It is only prefetched, so it may pass the end.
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

// These are the pixels of dense images, each times the gate of its image.
class GatedRows {
 public:
  GatedRows(const NhwcConv& problem, const float* gate)
      : input_(problem.input),
        gate_(gate),
        channels_(problem.geometry.channels),
        pixels_in_image_(problem.geometry.pixels() / problem.geometry.batch) {}

  static const Matrix* in_place(int64_t /*rows*/) { return nullptr; }
  std::span<const float> after(Range rows) const { return MatrixRows({input_, channels_, 1}).after(rows); }

  void copy(Range rows, Range depth, float* to, int64_t stride) const {
    const int64_t count = depth.size();
    for (int64_t row = rows.begin; row < rows.end; ++row, to += stride) {
      const float* from = input_ + row * channels_ + depth.begin;
      const float* gate = gate_ + row / pixels_in_image_ * channels_ + depth.begin;
      for (int64_t k = 0; k < count; k += kLanes)
        store(hn::Mul(load(from + k, count - k), load(gate + k, count - k)), to + k);
    }
  }

 private:
  const float* input_;
  const float* gate_;
  int64_t channels_;
  int64_t pixels_in_image_;
};

// This is one group's GEMM over one chunk of its depth.
template <typename Rows>
struct GemmChunk {
  const Sgemm& problem;
  const Rows& rows;
  int64_t group;
  int64_t result_stride;
  Range depth{};
  bool weights_stay_in_cache = false;
};

// Each thread keeps a block of A in the cache and passes the panels of B by it. Meanwhile it prefetches
// the next panel, or the next block's input if the panels are in the cache already.
template <typename Rows>
class BlockGemm : GemmChunk<Rows> {
  using GemmChunk<Rows>::problem, GemmChunk<Rows>::rows, GemmChunk<Rows>::group, GemmChunk<Rows>::result_stride,
      GemmChunk<Rows>::depth, GemmChunk<Rows>::weights_stay_in_cache;

 public:
  explicit BlockGemm(const GemmChunk<Rows>& chunk) : GemmChunk<Rows>(chunk) {}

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
    } else if (problem.weights != nullptr && (strips_ > 1 || problem.weights->small() != nullptr)) {
      fetch_step_ = ceil_divide(2 * problem.weights->row_bytes(), strips_);
    }
    fetch_step_ = std::min(fetch_step_, kLine);
  }

  void run(int64_t panel) const {
    const int64_t column = panel * kPanelWidth;
    const int64_t columns = std::min(kPanelWidth, problem.columns - column);
    Epilogue epilogue = advanced(problem.epilogue, column, 0);
    const float* const residual = floats(epilogue.residual);
    Tile tile{.a = left_.data,
              .a_stride = left_.row_stride,
              .panel = right_panel(panel, columns),
              .depth = depth.size(),
              .result = nullptr,
              .result_stride = result_stride,
              .adds = depth.begin > 0,
              .epilogue = depth.end == problem.depth ? &epilogue : nullptr,
              .fetch = fetch_step_ > 0 ? first_fetched(panel) : nullptr,
              .fetch_step = fetch_step_};
    for (int64_t row = block_.begin; row < block_.end; row += height_) {
      const int64_t offset = row * result_stride + column;
      if (residual != nullptr) epilogue.residual = residual + offset;
      tile.a = left_.data + (row - block_.begin) * left_.row_stride;
      tile.result = problem.result + offset;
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
    if (has_float_panels(problem)) return problem.weights->panel(group, panel) + depth.begin * kPanelWidth;
    auto* packed = reinterpret_cast<float*>(
        thread_workspace(WorkspaceUse::Panels, PackedWeights::room_for(depth.size()) * sizeof(float)));
    if (problem.weights != nullptr) return problem.weights->rows(group, panel, depth.begin, depth.size(), packed);
    const Matrix& b = problem.b;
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
    const int64_t row = is_last && block_.end == own_.rows.end ? depth.end % problem.depth : depth.begin;
    return problem.weights->stored_row(group, is_last ? own_.panels.begin : panel + 1, row);
  }

  const MicroKernels& kernels_ = micro_kernels();
  Range block_{};
  Rectangle own_{};
  Matrix left_{};
  int64_t height_ = 0;
  int64_t strips_ = 0;
  std::span<const float> next_input_;
  int64_t fetch_step_ = 0;
};

template <typename Rows>
void multiply(GemmChunk<Rows> chunk) {
  const Sgemm& problem = chunk.problem;
  const int64_t panels = ceil_divide(problem.columns, kPanelWidth);
  const int64_t work = std::max<int64_t>(problem.rows, 4) * panels * kPanelWidth * problem.depth;
  if (work < 2 * kMultipliesPerThread && problem.depth <= kMaxChunkDepth) {
    chunk.depth = {0, problem.depth};
    BlockGemm whole(chunk);
    whole.hold({0, problem.rows}, {{0, problem.rows}, {0, panels}});
    for (int64_t panel = 0; panel < panels; ++panel) whole.run(panel);
    return;
  }
  // A thread's time is its arithmetic, and the reading of its rows and columns, each of which costs as much as
  // multiplying by some 24 of the other.
  const Grid grid(problem.rows, panels, std::clamp<int64_t>(work / kMultipliesPerThread, 1, ThreadLimit::current()),
                  [](int64_t rows, int64_t own) { return rows * own * kPanelWidth + 24 * (rows + own * kPanelWidth); });
  const int64_t chunks = ceil_divide(problem.depth, kMaxChunkDepth);
  const int64_t cache = blocking_cache_bytes() / sizeof(float);
  const int64_t strip = micro_kernels().max_rows;
  chunk.weights_stay_in_cache =
      has_float_panels(problem) && grid.max_panels() * kPanelWidth * problem.depth <= cache / 2;
  const int64_t block = chunk.weights_stay_in_cache ? kSmallBlock : cache * 2 / 5;
  const int64_t strips = std::max<int64_t>(2, block * chunks / problem.depth / strip);
  const int64_t height = ceil_divide(grid.even_height(strips * strip), strip) * strip;
  for (int64_t number = 0; number < chunks; ++number) {
    chunk.depth = share(problem.depth, number, chunks);
    grid.run(height, [&] { return BlockGemm(chunk); });
  }
}

// Tells whether the im2col matrix is the input itself.
bool is_pointwise(const ConvGeometry& geometry) {
  int64_t stride = geometry.input_stride[2];
  for (int axis = 2; axis >= 0; stride *= geometry.input_size[axis--]) {
    const bool is_even =
        geometry.input_size[axis] == 1 || (geometry.input_stride[axis] == stride && geometry.stride[axis] == 1);
    if (!is_even || geometry.result_size[axis] != geometry.input_size[axis] || geometry.padding[axis] != 0)
      return false;
  }
  return geometry.taps() == 1 && (geometry.batch == 1 || geometry.batch_stride == stride);
}

}  // namespace

void multiply_dense(const Sgemm& problem) {
  if (problem.weights != nullptr && problem.weights->small() != nullptr && multiply_small_weights(problem)) return;
  multiply<MatrixRows>({problem, MatrixRows(problem.a), 0, problem.columns});
}

void convolve_gated_rows(const NhwcConv& problem, const float* gate) {
  const PackedWeights& weights = problem.weights;
  const Sgemm gemm{problem.geometry.pixels(), weights.columns(), weights.depth(), {}, {}, &weights, problem.result,
                   problem.epilogue};
  multiply<GatedRows>({gemm, GatedRows(problem, gate), 0, weights.columns()});
}

void convolve_groups(const NhwcConv& problem) {
  const ConvGeometry& geometry = problem.geometry;
  const int64_t groups = problem.weights.groups();
  const int64_t channels = geometry.channels / groups;
  const int64_t filters = problem.weights.columns();
  const int64_t threads = ThreadLimit::current();
  // Many groups are shared among the threads, and few have the threads in turn.
  parallel_for(groups, groups >= 4 * threads ? 1 : groups, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const float* input = problem.input + group * channels;
      const int64_t column = group * filters;
      const Sgemm gemm{geometry.pixels(),
                       filters,
                       problem.weights.depth(),
                       {},
                       {},
                       &problem.weights,
                       problem.result + column,
                       advanced(problem.epilogue, column, column)};
      if (is_pointwise(geometry)) {
        multiply<MatrixRows>({gemm, MatrixRows({input, geometry.input_stride[2], 1}), group, groups * filters});
      } else {
        multiply<Im2colRows<float>>({gemm, Im2colRows<float>(geometry, input, channels, 0), group, groups * filters});
      }
    }
  });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void sgemm(const Sgemm& problem) { NDG_DISPATCH(multiply_dense)(problem); }
void convolve_implicit_gemm(const NhwcConv& problem) { NDG_DISPATCH(convolve_groups)(problem); }
void convolve_gated(const NhwcConv& problem, const float* gate) { NDG_DISPATCH(convolve_gated_rows)(problem, gate); }

void apply_epilogue(float* result, int64_t rows, int64_t columns, const Epilogue& epilogue) {
  constexpr int64_t kElementsPerThread = 1 << 14;
  parallel_for(rows, ceil_divide(kElementsPerThread, columns), [&](int64_t begin, int64_t end) {
    micro_kernels().finish(result + begin * columns, columns, result + begin * columns, columns, end - begin, columns,
                           advanced(epilogue, 0, begin * columns));
  });
}

}  // namespace ndg::core::helpers::cpu
#endif

// Integer GEMM, and convolution as an implicit one. The dot kernels multiply the codes as they are, and the zero points
// come off afterwards: sum (a - za)(b - zb) = sum a b - zb sum a - za (sum b - depth zb).
#include <algorithm>

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "helpers/cpu/integer/integer.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/integer/gemm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/conv/im2col_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMultipliesPerThread = 1 << 17;
constexpr int64_t kLine = 64;
constexpr int64_t kMaxFinishedRows = 64;  // The epilogue takes this many rows of totals at a time, or fewer.
constexpr int64_t kVectorBytes = 4 * kLanes;

// This is one group's GEMM.
struct GroupGemm {
  const IntegerConv& problem;
  const PackedCodes& weights;
  int64_t group;
  bool has_weights_zero_points;
  bool weights_stay_in_cache = false;
};

// Returns a zero point of the weights as they are packed.
int32_t packed_zero_point(const IntegerConv& problem, int64_t column) {
  const uint8_t given = problem.weights_zero_points != nullptr ? problem.weights_zero_points[column] : 0;
  return value_of(given, problem.weights_dtype) - lowest_code(problem.weights_dtype) - 128;
}

// Each thread copies a block of A, and passes the panels of B by it while it prefetches the next.
class BlockGemm : GroupGemm {
 public:
  explicit BlockGemm(const GroupGemm& gemm)
      : GroupGemm(gemm),
        kernels_(weights.kernels()),
        stride_((ceil_divide(std::max(4 * weights.quads(), weights.depth() + kVectorBytes), kLine) | 1) * kLine),
        flips_((problem.input_dtype == DType::Int8) != kernels_.takes_signed_a),
        zero_point_(problem.input_zero_point - lowest_code(problem.input_dtype) - (kernels_.takes_signed_a ? 128 : 0)) {
    if (kernels_.acquire_registers != nullptr) kernels_.acquire_registers();
  }
  ~BlockGemm() {
    if (kernels_.release_registers != nullptr) kernels_.release_registers();
  }
  BlockGemm(const BlockGemm&) = delete;
  BlockGemm& operator=(const BlockGemm&) = delete;

  void hold(Range block, const Rectangle& own) {
    block_ = block;
    own_ = own;
    const int64_t room = block.size() + kernels_.max_rows;
    a_ = reinterpret_cast<uint8_t*>(thread_workspace(WorkspaceUse::Tiles, room * (stride_ + sizeof(int32_t))));
    row_sums_ = reinterpret_cast<int32_t*>(a_ + room * stride_);
    const int64_t channels = problem.geometry.channels / weights.groups();
    Im2colRows<uint8_t>(problem.geometry, problem.input + group * channels, channels,
                        static_cast<uint8_t>(problem.input_zero_point))
        .copy(block, {0, weights.depth()}, a_, stride_);
    if (flips_) flip_top_bits();
    if (has_weights_zero_points) sum_rows();
    const int64_t strips = ceil_divide(block.size(), kernels_.max_rows);
    const bool has_tiles = kernels_.acquire_registers != nullptr;
    height_ = has_tiles ? kernels_.max_rows : ceil_divide(block.size(), strips);
    if (kernels_.pair_rows != nullptr) {
      kernels_.pair_rows(a_, stride_, block.size(), 4 * weights.quads());
      height_ += height_ % 2;
    }
    const bool are_fetched = weights_stay_in_cache && block.begin > own.rows.begin;
    fetch_step_ = are_fetched ? 0 : std::min(ceil_divide(4 * kPanelWidth, strips), kLine);
  }

  void run(int64_t panel) const {
    const int64_t first_panel = group * weights.panels_in_group();
    HWY_ALIGN std::array<int32_t, kMaxFinishedRows * kPanelWidth> totals;
    HWY_ALIGN std::array<int32_t, kPanelWidth> offsets;
    HWY_ALIGN std::array<int32_t, kPanelWidth> zero_points{};
    TileOfTotals finished{.totals = totals.data(),
                          .offsets = offsets.data(),
                          .first_row = 0,
                          .rows = 0,
                          .first_column = group * weights.columns() + panel * kPanelWidth,
                          .columns = std::min(kPanelWidth, weights.columns() - panel * kPanelWidth)};
    for (int64_t i = 0; has_weights_zero_points && i < finished.columns; ++i)
      zero_points[i] = packed_zero_point(problem, finished.first_column + i);
    find_offsets(finished, weights.column_sums(first_panel + panel), zero_points.data(), offsets.data());
    DotTile tile{.a = a_,
                 .a_stride = stride_,
                 .panel = weights.panel(first_panel + panel),
                 .quads = weights.quads(),
                 .spill = weights.spill(first_panel + panel),
                 .totals = nullptr,
                 .fetch = weights.panel(first_panel + (panel + 1 < own_.panels.end ? panel + 1 : own_.panels.begin)),
                 .fetch_step = fetch_step_};
    const int64_t rows_together = kMaxFinishedRows / kernels_.max_rows * height_;
    for (int64_t first = 0; first < block_.size(); first += rows_together) {
      finished.first_row = problem.first_row + block_.begin + first;
      finished.rows = std::min(rows_together, block_.size() - first);
      for (int64_t row = 0; row < finished.rows; row += height_) {
        tile.a = a_ + (first + row) * stride_;
        tile.totals = &totals[row * kPanelWidth];
        kernels_.multiply(tile, std::min(height_, finished.rows - row));
        tile.fetch += tile.quads * fetch_step_;
      }
      if (has_weights_zero_points)
        take_off_row_terms(row_sums_ + first, finished.rows, zero_points.data(), totals.data());
      finish_(finished, problem.epilogue);
    }
  }

 private:
  void flip_top_bits() const {
    const int64_t depth = weights.depth();
    const int64_t stride = stride_;
    for (uint8_t *row = a_, *end = a_ + block_.size() * stride; row < end; row += stride) {
      for (int64_t k = 0; k < depth; k += kVectorBytes)
        hn::StoreU(hn::Xor(hn::LoadU(Bytes(), row + k), hn::Set(Bytes(), 0x80)), Bytes(), row + k);
    }
  }

  void sum_rows() const {
    const hn::Repartition<uint64_t, Bytes> sums;
    const int64_t depth = weights.depth();
    const int32_t shift = kernels_.takes_signed_a ? 128 : 0;
    for (int64_t row = 0; row < block_.size(); ++row) {
      auto total = hn::Zero(sums);
      for (int64_t k = 0; k < depth; k += kVectorBytes) {
        const auto codes = hn::Xor(hn::LoadU(Bytes(), a_ + row * stride_ + k), hn::Set(Bytes(), shift));
        const auto is_inside = hn::FirstN(Bytes(), std::min(depth - k, kVectorBytes));
        total = hn::Add(total, hn::SumsOf8(hn::IfThenElseZero(is_inside, codes)));
      }
      row_sums_[row] = static_cast<int32_t>(hn::ReduceSum(sums, total) - shift * depth);
    }
  }

  void find_offsets(const TileOfTotals& tile, const int32_t* sums, const int32_t* zero_points, int32_t* offsets) const {
    const int32_t* bias = problem.epilogue.bias;
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const Words own = bias != nullptr && lane < tile.columns
                            ? hn::LoadN(Ints(), bias + tile.first_column + lane, tile.columns - lane)
                            : hn::Zero(Ints());
      const Words centred =
          hn::NegMulAdd(hn::Set(Ints(), weights.depth()), load_words(zero_points + lane), load_words(sums + lane));
      store_words(hn::NegMulAdd(hn::Set(Ints(), zero_point_), centred, own), offsets + lane);
    }
  }

  static void take_off_row_terms(const int32_t* sums, int64_t rows, const int32_t* zero_points, int32_t* totals) {
    for (int64_t row = 0; row < rows; ++row, totals += kPanelWidth) {
      const Words sum = hn::Set(Ints(), sums[row]);
      for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes)
        store_words(hn::NegMulAdd(sum, load_words(zero_points + lane), load_words(totals + lane)), totals + lane);
    }
  }

  const DotKernels& kernels_;
  FinishTile finish_ = tile_finisher();
  int64_t stride_;  // The rows of the block are an odd number of cache lines apart.
  bool flips_;
  int32_t zero_point_;  // This is the input's, as the block holds it.
  Range block_{};
  Rectangle own_{};
  uint8_t* a_ = nullptr;
  int32_t* row_sums_ = nullptr;
  int64_t height_ = 0;
  int64_t fetch_step_ = 0;
};

void multiply(GroupGemm gemm) {
  constexpr int64_t kSmallBlock = 16 << 10;
  constexpr int64_t kEpilogueDepth = 64;  // The epilogue costs about as much as this many more products.
  const PackedCodes& weights = gemm.weights;
  const int64_t rows = gemm.problem.geometry.pixels();
  const int64_t panels = weights.panels_in_group();
  const int64_t depth = weights.depth() + kEpilogueDepth;
  const int64_t work = std::max<int64_t>(rows, 4) * panels * kPanelWidth * depth;
  // Reading a row or a column costs as much as multiplying it by some 32 of the other.
  const Grid grid(
      rows, panels, std::clamp<int64_t>(work / kMultipliesPerThread, 1, ThreadLimit::current()),
      [](int64_t own_rows, int64_t own) { return own_rows * own * kPanelWidth + 32 * (own_rows + own * kPanelWidth); });
  const int64_t cache = blocking_cache_bytes();
  gemm.weights_stay_in_cache = grid.max_panels() * weights.panel_bytes() <= cache / 2;
  const int64_t strip = weights.kernels().max_rows;
  const int64_t max_rows =
      std::max((gemm.weights_stay_in_cache ? kSmallBlock : cache * 2 / 5) / depth, kMaxFinishedRows);
  grid.run(ceil_divide(grid.even_height(max_rows / strip * strip), strip) * strip, [&] { return BlockGemm(gemm); });
}

}  // namespace

void convolve_groups_of_codes(const IntegerConv& problem, const PackedCodes& weights) {
  const int64_t groups = weights.groups();
  const int64_t checked = problem.weights_zero_points != nullptr ? groups * weights.columns() : 1;
  int32_t any_zero_point = 0;
  for (int64_t column = 0; column < checked; ++column) any_zero_point |= packed_zero_point(problem, column);
  // Many groups are shared among the threads, and few have the threads in turn.
  parallel_for(groups, groups >= 4 * ThreadLimit::current() ? 1 : groups, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) multiply({problem, weights, group, any_zero_point != 0});
  });
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

void convolve_codes(const IntegerConv& problem, const PackedCodes& weights) {
  NDG_DISPATCH(convolve_groups_of_codes)(problem, weights);
}

}  // namespace ndg::core::helpers::cpu
#endif

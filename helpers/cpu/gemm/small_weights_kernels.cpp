// There are three ways to multiply by small weights. For many rows, SGEMM widens each panel into the cache. For a few,
// the weights are widened in registers as they come from memory. And if the file allows it, the activations are rounded
// to int8 and the dot kernels multiply them.
#include <algorithm>
#include <cmath>

#include "helpers/cpu/gemm/grid.h"
#include "helpers/cpu/gemm/micro_kernels.h"
#include "helpers/cpu/gemm/small_weights.h"
#include "helpers/cpu/integer/dot_kernels.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/gemm/small_weights_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

using Format = SmallWeights::Format;

constexpr int kStep = SmallWeights::kDepthMultiple;
// The totals must fit in the registers. On Arm the factors need some too, since no instruction reads one from memory.
constexpr int kMaxFewRows = HWY_ARCH_ARM_A64 ? 8 : HWY_TARGET <= HWY_AVX3 ? 12 : 4;
constexpr int64_t kMultipliesPerThread = 1 << 15;

// Reads one block of a panel, eight rows at a time.
template <Format Kind>
class BlockReader {
 public:
  static constexpr bool kHasScales = Kind == Format::Nibbles || Kind == Format::Bytes;

  HWY_INLINE BlockReader(const SmallWeights& weights, int64_t panel, int64_t block) {
    if constexpr (kHasScales) {
#pragma GCC unroll 2
      for (int side = 0; side < 2; ++side) {
        const int64_t offset = block * kPanelWidth + side * kLanes;
        scales[side] = load(weights.scales(panel) + offset);
        zeros_[side] = as_low_bits(load_codes(weights.zero_points(panel) + offset), 255);
      }
    }
  }

  static constexpr int64_t bytes_of(int64_t rows) {
    return rows * kPanelWidth * (Kind == Format::Nibbles ? 4 : Kind == Format::Bytes ? 8 : 16) / 8;
  }

  // Calls use(row, left, right) for eight rows. Codes have lost their zero points, and still lack their scales.
  template <typename Use>
  HWY_INLINE void read(const uint8_t* rows, const Use& use) const {
    constexpr int64_t kBytes = bytes_of(kStep);
#pragma GCC unroll 4
    for (int64_t line = 0; line < kBytes; line += 8 * kLanes) prefetch_ahead(rows + line);
#pragma GCC unroll 8
    for (int row = 0; row < kStep; ++row) use(row, at(rows, row, 0), at(rows, row, 1));
  }

  std::array<Vector, 2> scales{};

 private:
  // Gives 2^23 plus the code, with no conversion.
  static HWY_INLINE Vector as_low_bits(Words words, int32_t mask) {
    return hn::BitCast(Floats(), hn::OrAnd(hn::BitCast(Ints(), splat(0x1p23F)), words, hn::Set(Ints(), mask)));
  }

  HWY_INLINE Vector at(const uint8_t* rows, int row, int side) const {
    if constexpr (kHasScales) {
      constexpr bool kIsByte = Kind == Format::Bytes;
      const Words words = load_words(rows + 4 * ((kIsByte ? row / 4 : 0) * kPanelWidth + side * kLanes));
      const int shift = row % 4 * 8 + (kIsByte ? 0 : row / 4 * 4);
      return hn::Sub(as_low_bits(hn::ShiftRightSame(words, shift), kIsByte ? 255 : 15), zeros_[side]);
    } else {
      using Half = std::conditional_t<Kind == Format::Float16, hwy::float16_t, hwy::bfloat16_t>;
      return load_widened(reinterpret_cast<const Half*>(rows) + row * kPanelWidth + side * kLanes);
    }
  }

  std::array<Vector, 2> zeros_;
};

// The range starts and ends at multiples of eight.
template <Format Kind>
HWY_FLATTEN void widen_rows(const SmallWeights& weights, int64_t panel, Range rows, float* to) {
  using Reader = BlockReader<Kind>;
  const uint8_t* first = weights.panel(panel);
  for (int64_t k = rows.begin, block = k / weights.block_size(); k < rows.end; ++block) {
    const Reader reader(weights, panel, block);
    for (const int64_t end = std::min(rows.end, (block + 1) * weights.block_size()); k < end; k += kStep) {
      reader.read(first + Reader::bytes_of(k), [&](int row, Vector left, Vector right) HWY_ATTR {
        float* line = to + (k - rows.begin + row) * kPanelWidth;
        store(Reader::kHasScales ? hn::Mul(left, reader.scales[0]) : left, line);
        store(Reader::kHasScales ? hn::Mul(right, reader.scales[1]) : right, line + kLanes);
      });
    }
  }
}

// `a` is [depth, kMaxFewRows], and padded with zeros as the panel is. One or two rows have two sums each, so that no
// addition waits.
template <Format Kind, int Rows>
HWY_FLATTEN void multiply_few(const SmallWeights& weights, int64_t panel, const float* a, float* totals) {
  using Reader = BlockReader<Kind>;
  constexpr int kSums = Rows <= 2 ? 2 : 1;
  const uint8_t* codes = weights.panel(panel);
  for (int i = 0; i < 2 * Rows; ++i) store(splat(0), totals + i * kLanes);
  for (int64_t block = 0; block < weights.blocks(); ++block) {
    const Reader reader(weights, panel, block);
    std::array<std::array<Vector, 2 * Rows>, kSums> sums;
#pragma GCC unroll 24
    for (int i = 0; i < 2 * Rows; ++i) sums.front()[i] = sums.back()[i] = splat(0);
    for (const float* end = a + weights.block_size() * kMaxFewRows; a != end;
         a += kStep * kMaxFewRows, codes += Reader::bytes_of(kStep)) {
      reader.read(codes, [&](int k, Vector left, Vector right) HWY_ATTR {
        std::array<Vector, 2 * Rows>& own = sums[k % kSums];
#pragma GCC unroll 12
        for (int row = 0; row < Rows; ++row) {
          const Vector factor = splat(a[k * kMaxFewRows + row]);
          own[2 * row] = hn::MulAdd(factor, left, own[2 * row]);
          own[2 * row + 1] = hn::MulAdd(factor, right, own[2 * row + 1]);
          keep_register(factor);
        }
      });
    }
#pragma GCC unroll 24
    for (int i = 0; i < 2 * Rows; ++i) {
      const Vector sum = kSums == 2 ? hn::Add(sums.front()[i], sums.back()[i]) : sums.front()[i];
      store(Reader::kHasScales ? hn::MulAdd(sum, reader.scales[i % 2], load(totals + i * kLanes)) : sum,
            totals + i * kLanes);
    }
  }
}

template <Format Kind>
void multiply_few_rows(const SmallWeights& weights, int64_t panel, const float* a, int64_t rows, float* totals) {
  static constexpr auto kByRows = []<int... Rows>(std::integer_sequence<int, Rows...>) {
    return std::array{&multiply_few<Kind, Rows + 1>...};
  }(std::make_integer_sequence<int, kMaxFewRows>());
  kByRows[rows - 1](weights, panel, a, totals);
}

// These are in the order of the formats.
constexpr std::array kWiden = {&widen_rows<Format::Nibbles>, &widen_rows<Format::Bytes>, &widen_rows<Format::Float16>,
                               &widen_rows<Format::BFloat16>};
constexpr std::array kMultiplyFew = {&multiply_few_rows<Format::Nibbles>, &multiply_few_rows<Format::Bytes>,
                                     &multiply_few_rows<Format::Float16>, &multiply_few_rows<Format::BFloat16>};

void copy_padded_row(const Sgemm& problem, int64_t row, float* to, int64_t step) {
  const float* from = problem.a.data + row * problem.a.row_stride;
  for (int64_t k = 0; k < problem.depth; ++k) to[k * step] = from[k * problem.a.column_stride];
  for (int64_t k = problem.depth; k < problem.weights->small()->padded_depth(); ++k) to[k * step] = 0;
}

void finish(const Sgemm& problem, const float* totals, Range rows, int64_t panel) {
  const int64_t column = panel * kPanelWidth;
  const int64_t offset = rows.begin * problem.columns + column;
  micro_kernels().finish(totals, kPanelWidth, problem.result + offset, problem.columns, rows.size(),
                         std::min(kPanelWidth, problem.columns - column), advanced(problem.epilogue, column, offset));
}

class FewRows {
 public:
  explicit FewRows(const Sgemm& problem) : problem_(problem), weights_(*problem.weights->small()) {}

  void hold(Range block, const Rectangle& /*own*/) {
    block_ = block;
    const int64_t depth = weights_.padded_depth();
    a_ = reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Tiles, kMaxFewRows * depth * sizeof(float)));
    for (int64_t row = 0; row < block.size(); ++row)
      copy_padded_row(problem_, block.begin + row, a_ + row, kMaxFewRows);
  }

  void run(int64_t panel) const {
    HWY_ALIGN std::array<float, kMaxFewRows * kPanelWidth> totals;
    kMultiplyFew[static_cast<size_t>(weights_.format())](weights_, panel, a_, block_.size(), totals.data());
    finish(problem_, totals.data(), block_, panel);
  }

 private:
  const Sgemm& problem_;
  const SmallWeights& weights_;
  Range block_{};
  float* a_ = nullptr;
};

// A block that holds an infinity or a NaN gets a NaN for its scale, and so its row of the result is NaN.
RoundedBlock round_block(const float* x, int64_t count, int8_t* codes) {
  const hn::Rebind<int8_t, Floats> as_many;
  const hn::RebindToUnsigned<Floats> bits;
  auto largest_bits = hn::Zero(bits);
  for (int64_t i = 0; i < count; i += kLanes)
    largest_bits = hn::Max(largest_bits, hn::BitCast(bits, hn::Abs(load(x + i))));
  const auto largest = std::bit_cast<float>(hn::ReduceMax(bits, largest_bits));
  const Vector factor = splat(largest > 0x1p-120F ? 127 / largest : 0);
  Words sum = hn::Zero(Ints());
  for (int64_t i = 0; i < count; i += kLanes) {
    const Words rounded = hn::NearestInt(hn::Mul(load(x + i), factor));
    hn::StoreU(hn::DemoteTo(as_many, rounded), as_many, codes + i);
    sum = hn::Sub(sum, rounded);
  }
  return {std::isfinite(largest) ? largest / 127 : std::nanf(""), hn::ReduceSum(Ints(), sum)};
}

class RoundedRows {
 public:
  using Multiply = void (*)(const BlockTile&, int64_t);

  // Returns null if the weights have no kernel. The sum of a block's codes must fit in 16 bits.
  static Multiply kernel_for(const SmallWeights& weights) {
    if (!weights.allows_int8() || weights.block_size() % 16 != 0 || weights.block_size() > 256) return nullptr;
    return weights.format() == Format::Nibbles ? dot_kernels().multiply_nibble_blocks
                                               : dot_kernels().multiply_byte_blocks;
  }

  explicit RoundedRows(const Sgemm& problem)
      : problem_(problem),
        weights_(*problem.weights->small()),
        stride_(spread_stride(weights_.padded_depth() / 4) * 4) {}

  void hold(Range block, const Rectangle& /*own*/) {
    block_ = block;
    const int64_t blocks = weights_.blocks();
    const int64_t size = weights_.block_size();
    std::byte* room = thread_workspace(WorkspaceUse::Tiles, block.size() * (stride_ + blocks * sizeof(RoundedBlock)));
    a_ = reinterpret_cast<int8_t*>(room);
    rounded_ = reinterpret_cast<RoundedBlock*>(room + block.size() * stride_);
    auto* padded = reinterpret_cast<float*>(thread_workspace(WorkspaceUse::Panels, blocks * size * sizeof(float)));
    const bool is_in_place = problem_.a.column_stride == 1 && problem_.depth == blocks * size;
    for (int64_t row = 0; row < block.size(); ++row) {
      if (!is_in_place) copy_padded_row(problem_, block.begin + row, padded, 1);
      const float* x = is_in_place ? problem_.a.data + (block.begin + row) * problem_.a.row_stride : padded;
      for (int64_t i = 0; i < blocks; ++i)
        rounded_[row * blocks + i] = round_block(x + i * size, size, a_ + row * stride_ + i * size);
    }
    if (const auto pair_rows = dot_kernels().pair_rows) pair_rows(a_, stride_, block.size(), blocks * size);
  }

  void run(int64_t panel) const {
    HWY_ALIGN std::array<float, MicroKernels::kMaxRows * kPanelWidth> totals;
    for (int64_t row = 0; row < block_.size(); row += max_rows_) {
      const int64_t rows = std::min(max_rows_, block_.size() - row);
      multiply_({a_ + row * stride_, stride_, rounded_ + row * weights_.blocks(), weights_.panel(panel),
                 weights_.scales(panel), weights_.zero_points(panel), weights_.blocks(), weights_.block_size(),
                 totals.data()},
                rows);
      finish(problem_, totals.data(), {block_.begin + row, block_.begin + row + rows}, panel);
    }
  }

 private:
  const Sgemm& problem_;
  const SmallWeights& weights_;
  Multiply multiply_ = kernel_for(weights_);
  int64_t max_rows_ = dot_kernels().max_block_rows;
  int64_t stride_;
  Range block_{};
  int8_t* a_ = nullptr;
  RoundedBlock* rounded_ = nullptr;
};

}  // namespace

const float* widen_rows_of_panel(const SmallWeights& weights, int64_t panel, int64_t first_row, int64_t rows,
                                 float* room) {
  const Range whole_steps = {first_row / kStep * kStep, ceil_divide(first_row + rows, kStep) * kStep};
  kWiden[static_cast<size_t>(weights.format())](weights, panel, whole_steps, room);
  return room + (first_row - whole_steps.begin) * kPanelWidth;
}

bool multiply_directly(const Sgemm& problem) {
  const bool rounds = RoundedRows::kernel_for(*problem.weights->small()) != nullptr;
  if (!rounds && problem.rows > kMaxFewRows) return false;
  const int64_t panels = ceil_divide(problem.columns, kPanelWidth);
  const int64_t work = problem.rows * panels * kPanelWidth * problem.depth;
  const Grid grid(problem.rows, panels, std::clamp<int64_t>(work / kMultipliesPerThread, 1, ThreadLimit::current()),
                  [](int64_t rows, int64_t own) { return (rows + 16) * (own * kPanelWidth + 64); });
  const int64_t max_rows = std::max<int64_t>(blocking_cache_bytes() / 3 / problem.depth, 16);
  rounds ? grid.run(ceil_divide(grid.even_height(max_rows), 8) * 8, [&] { return RoundedRows(problem); })
         : grid.run(kMaxFewRows, [&] { return FewRows(problem); });
  return true;
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

const float* widen_panel(const SmallWeights& weights, int64_t panel, int64_t first_row, int64_t rows, float* room) {
  return NDG_DISPATCH(widen_rows_of_panel)(weights, panel, first_row, rows, room);
}

bool multiply_small_weights(const Sgemm& problem) { return NDG_DISPATCH(multiply_directly)(problem); }

}  // namespace ndg::core::helpers::cpu
#endif

// Arm has three ways to multiply bytes, and all take both sides as signed: smull on every CPU, sdot from Armv8.2, and
// smmla with i8mm. The last two are written in assembly, so that the rest of the file runs on any CPU.
#include <arm_neon.h>

#include <cstring>
#include <utility>

#include "helpers/cpu/integer/dot_kernels.h"
#include "libnd4j/platform/cpu.h"

#define NDG_UNROLLED _Pragma("GCC unroll 24")
#define NDG_IN_REGISTERS [[gnu::always_inline]] inline

namespace ndg::core::helpers::cpu {
namespace {

constexpr int64_t kWidth = 8;
constexpr int64_t kStepDepth = 16;

// These are eight codes along the depth, for a panel's columns. The first index is the quad, and the second the side,
// which has four columns.
using Codes = std::array<std::array<int8x16_t, 2>, 2>;

// A step's codes are in two halves of eight along the depth.
struct SignedBytes {
  static constexpr int64_t kStepBytes = kStepDepth * kWidth;

  NDG_IN_REGISTERS static Codes load(const int8_t* step, int half) {
    const int8_t* at = step + half * kStepBytes / 2;
    return {{{vld1q_s8(at), vld1q_s8(at + 16)}, {vld1q_s8(at + 32), vld1q_s8(at + 48)}}};
  }
};

// Flipping the top bit takes 128 from each code.
struct UnsignedBytes : SignedBytes {
  static constexpr int32_t kOffset = 128;

  NDG_IN_REGISTERS static Codes load(const int8_t* step, int half) {
    Codes codes = SignedBytes::load(step, half);
    NDG_UNROLLED for (int i = 0; i < 4; ++i) codes[i / 2][i % 2] = veorq_s8(codes[i / 2][i % 2], vdupq_n_s8(INT8_MIN));
    return codes;
  }
};

// A word has one quad in the low halves of its bytes, and the next in the high ones.
struct Nibbles {
  static constexpr int64_t kStepBytes = kStepDepth * kWidth / 2;
  static constexpr int32_t kOffset = 0;

  NDG_IN_REGISTERS static Codes load(const int8_t* step, int half) {
    Codes codes;
    NDG_UNROLLED for (int side = 0; side < 2; ++side) {
      const int8x16_t both = vld1q_s8(step + half * kStepBytes / 2 + 16 * side);
      codes[0][side] = vandq_s8(both, vdupq_n_s8(15));
      codes[1][side] = vreinterpretq_s8_u8(vshrq_n_u8(vreinterpretq_u8_s8(both), 4));
    }
    return codes;
  }
};

// Each of the next three holds the totals of a tile. add() takes half of a step, whose rows of A start at `a`, and
// total() gives one side of a row.

// smull gives products of 16 bits, and sadalp adds each two of them into 32. So a column has two partial totals.
template <int Rows>
class Widening {
 public:
  static constexpr int kMaxRows = 5;

  NDG_IN_REGISTERS void add(const Codes& codes, const int8_t* a, int64_t stride, int half) {
    NDG_UNROLLED for (int i = 0; i < 2 * Rows; ++i) {
      const int row = i / 2;
      int32_t word = 0;
      std::memcpy(&word, a + row * stride + 8 * half + i % 2 * 4, sizeof word);
      const int8x16_t quad = vreinterpretq_s8_s32(vdupq_n_s32(word));
      NDG_UNROLLED for (int side = 0; side < 2; ++side) {
        int16x8_t products;
        asm volatile(
            "smull %2.8h, %3.8b, %4.8b\n sadalp %0.4s, %2.8h\n smull2 %2.8h, %3.16b, %4.16b\n sadalp %1.4s, %2.8h"
            : "+w"(sums_[4 * row + 2 * side]), "+w"(sums_[4 * row + 2 * side + 1]), "=&w"(products)
            : "w"(codes[i % 2][side]), "w"(quad));
      }
    }
  }
  NDG_IN_REGISTERS int32x4_t total(int row, int side) const {
    return vpaddq_s32(sums_[4 * row + 2 * side], sums_[4 * row + 2 * side + 1]);
  }

 private:
  std::array<int32x4_t, 4 * Rows> sums_{};
};

// sdot multiplies four columns by one quad of a row, which it takes from a lane.
template <int Rows>
class Dotting {
 public:
  static constexpr int kMaxRows = 12;

  NDG_IN_REGISTERS void add(const Codes& codes, const int8_t* a, int64_t stride, int half) {
    NDG_UNROLLED for (int row = 0; row < Rows; ++row) {
      asm volatile(
          ".arch armv8.2-a+dotprod\n"
          "sdot %0.4s, %2.16b, %6.4b[0]\n sdot %1.4s, %3.16b, %6.4b[0]\n"
          "sdot %0.4s, %4.16b, %6.4b[1]\n sdot %1.4s, %5.16b, %6.4b[1]"
          : "+w"(sums_[2 * row]), "+w"(sums_[2 * row + 1])
          : "w"(codes[0][0]), "w"(codes[0][1]), "w"(codes[1][0]), "w"(codes[1][1]),
            "w"(vld1_s8(a + row * stride + 8 * half)));
    }
  }
  NDG_IN_REGISTERS int32x4_t total(int row, int side) const { return sums_[2 * row + side]; }

 private:
  std::array<int32x4_t, 2 * Rows> sums_{};
};

// smmla multiplies two rows by two columns, eight deep. The rows have been through pair_rows. Two columns' quads are
// zipped together, so that the panels are the same for all three ways.
template <int Rows>
class Matrices {
 public:
  static_assert(Rows % 2 == 0);

  NDG_IN_REGISTERS void add(const Codes& codes, const int8_t* a, int64_t stride, int half) {
    std::array<int32x4_t, 4> columns;
    NDG_UNROLLED for (int side = 0; side < 2; ++side) {
      const int32x4_t first = vreinterpretq_s32_s8(codes[0][side]);
      const int32x4_t second = vreinterpretq_s32_s8(codes[1][side]);
      columns[2 * side] = vzip1q_s32(first, second);
      columns[2 * side + 1] = vzip2q_s32(first, second);
    }
    NDG_UNROLLED for (int row = 0; row < Rows; row += 2) {
      asm volatile(
          ".arch armv8.2-a+dotprod+i8mm\n"
          "smmla %0.4s, %8.16b, %4.16b\n smmla %1.4s, %8.16b, %5.16b\n"
          "smmla %2.4s, %8.16b, %6.16b\n smmla %3.4s, %8.16b, %7.16b"
          : "+w"(sums_[2 * row]), "+w"(sums_[2 * row + 1]), "+w"(sums_[2 * row + 2]), "+w"(sums_[2 * row + 3])
          : "w"(columns[0]), "w"(columns[1]), "w"(columns[2]), "w"(columns[3]),
            "w"(vld1q_s8(a + (row + half) * stride)));
    }
  }
  NDG_IN_REGISTERS int32x4_t total(int row, int side) const {
    const int64x2_t left = vreinterpretq_s64_s32(sums_[row / 2 * 4 + 2 * side]);
    const int64x2_t right = vreinterpretq_s64_s32(sums_[row / 2 * 4 + 2 * side + 1]);
    return vreinterpretq_s32_s64(row % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
  }

 private:
  std::array<int32x4_t, 2 * Rows> sums_{};
};

// An odd last row has no partner, and is left as it is for sdot.
template <int Rows>
class MatricesAndLastRow {
 public:
  static constexpr int kMaxRows = 12;

  NDG_IN_REGISTERS void add(const Codes& codes, const int8_t* a, int64_t stride, int half) {
    last_.add(codes, a + kPaired * stride, stride, half);
    paired_.add(codes, a, stride, half);
  }
  NDG_IN_REGISTERS int32x4_t total(int row, int side) const {
    return row < kPaired ? paired_.total(row, side) : last_.total(0, side);
  }

 private:
  static constexpr int kPaired = Rows / 2 * 2;

  Matrices<kPaired> paired_;
  Dotting<Rows % 2> last_;
};

// In each step, the first row of a pair gets the first halves of both rows, and the second row gets the second halves.
void pair_rows(void* a, int64_t stride, int64_t rows, int64_t depth) {
  for (auto* row = static_cast<uint8_t*>(a); rows >= 2; rows -= 2, row += 2 * stride) {
    for (uint8_t* step = row; step < row + depth; step += kStepDepth) {
      const uint8x8_t second_half = vld1_u8(step + 8);
      vst1_u8(step + 8, vld1_u8(step + stride));
      vst1_u8(step + stride, second_half);
    }
  }
}

template <template <int> class Totals, int Rows>
void multiply_rows(const DotTile& tile) {
  Totals<Rows> totals;
  const auto* a = reinterpret_cast<const int8_t*>(tile.a);
  const int64_t stride = tile.a_stride;
  const int8_t* fetch = tile.fetch;
  const int64_t fetch_step = tile.fetch_step * kStepDepth / 4;
  const int8_t* panel = tile.panel;
  for (const int8_t* end = a + 4 * tile.quads; a != end; a += kStepDepth, panel += SignedBytes::kStepBytes) {
    __builtin_prefetch(std::exchange(fetch, fetch + fetch_step), 0, 2);
    NDG_UNROLLED for (int half = 0; half < 2; ++half) totals.add(SignedBytes::load(panel, half), a, stride, half);
  }
  int32_t* to = tile.totals;
  NDG_UNROLLED for (int i = 0; i < 2 * Rows; ++i) vst1q_s32(to + 4 * i, totals.total(i / 2, i % 2));
}

// The integer totals of one block fill the registers, so the floating ones stay in memory.
template <template <int> class Totals, typename Weights, int Rows>
void multiply_block_rows(const BlockTile& given) {
  constexpr int64_t kFetchDistance = 1024;
  const BlockTile tile = given;
  const int8_t* a = tile.a;
  const auto* panel = reinterpret_cast<const int8_t*>(tile.panel);
  std::memset(tile.totals, 0, Rows * kWidth * sizeof(float));
  for (int64_t block = 0; block < tile.blocks; ++block) {
    Totals<Rows> totals;
    for (const int8_t* end = a + tile.block_size; a != end; a += kStepDepth, panel += Weights::kStepBytes) {
      __builtin_prefetch(panel + kFetchDistance, 0, 3);
      NDG_UNROLLED for (int half = 0; half < 2; ++half) totals.add(Weights::load(panel, half), a, tile.a_stride, half);
    }
    const int16x8_t zero_points = vsubq_s16(vreinterpretq_s16_u16(vmovl_u8(vld1_u8(tile.zero_points + block * kWidth))),
                                            vdupq_n_s16(Weights::kOffset));
    const std::array zeros = {vmovl_s16(vget_low_s16(zero_points)), vmovl_high_s16(zero_points)};
    const std::array scales = {vld1q_f32(tile.scales + block * kWidth), vld1q_f32(tile.scales + block * kWidth + 4)};
    NDG_UNROLLED for (int i = 0; i < 2 * Rows; ++i) {
      const RoundedBlock rounded = tile.a_blocks[i / 2 * tile.blocks + block];
      const int32x4_t total = vmlaq_n_s32(totals.total(i / 2, i % 2), zeros[i % 2], rounded.negated_sum);
      float* result = tile.totals + 4 * i;
      vst1q_f32(result, vfmaq_f32(vld1q_f32(result), vcvtq_f32_s32(total), vmulq_n_f32(scales[i % 2], rounded.scale)));
    }
  }
}

template <template <int> class Totals>
constexpr int kMaxRows = Totals<2>::kMaxRows;
template <template <int> class Totals>
constexpr int kMaxBlockRows = kMaxRows<Totals> >= 8 ? 8 : 4;

template <template <int> class Totals>
void multiply(const DotTile& tile, int64_t rows) {
  static constexpr auto kByRows = []<int... Rows>(std::integer_sequence<int, Rows...>) {
    return std::array{&multiply_rows<Totals, Rows + 1>...};
  }(std::make_integer_sequence<int, kMaxRows<Totals>>());
  kByRows[rows - 1](tile);
}

template <template <int> class Totals, typename Weights>
void multiply_blocks(const BlockTile& tile, int64_t rows) {
  static constexpr auto kByRows = []<int... Rows>(std::integer_sequence<int, Rows...>) {
    return std::array{&multiply_block_rows<Totals, Weights, Rows + 1>...};
  }(std::make_integer_sequence<int, kMaxBlockRows<Totals>>());
  kByRows[rows - 1](tile);
}

template <template <int> class Totals, decltype(DotKernels::pair_rows) PairRows = nullptr>
constexpr DotKernels kKernels{.width = kWidth,
                              .max_rows = kMaxRows<Totals>,
                              .depth_multiple = kStepDepth,
                              .takes_signed_a = true,
                              .saturates = false,
                              .multiply = multiply<Totals>,
                              .max_block_rows = kMaxBlockRows<Totals>,
                              .multiply_nibble_blocks = multiply_blocks<Totals, Nibbles>,
                              .multiply_byte_blocks = multiply_blocks<Totals, UnsignedBytes>,
                              .pair_rows = PairRows};

}  // namespace

const DotKernels& dot_kernels() {
  const DotProducts cpu = dot_products();
  if (!cpu.sdot) return kKernels<Widening>;
  return cpu.i8mm ? kKernels<MatricesAndLastRow, pair_rows> : kKernels<Dotting>;
}

}  // namespace ndg::core::helpers::cpu

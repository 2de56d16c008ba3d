// Highway gives the vectors. The dot products are written in assembly, since they come and go apart from its targets.
#include <algorithm>
#include <cstring>
#include <utility>

#include "helpers/cpu/integer/dot_kernels.h"
#include "libnd4j/platform/cpu.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/integer/x86_dot_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

// Clang flattens only a function's own calls, and not those of its lambdas.
#define NDG_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr bool kHasManyRegisters = HWY_TARGET <= HWY_AVX3;
constexpr int64_t kRowBytes = 4 * kPanelWidth;

using Shorts = hn::Repartition<int16_t, Ints>;

// Each of these adds to a total the products of four unsigned bytes and four signed ones. This one does it in two
// multiplications: the first gives sums of two products in 16 bits, and the second widens those.
struct PairwiseDot {
  static constexpr int kMaxRows = kHasManyRegisters ? 12 : 4;
  static constexpr bool kSaturates = true;

  static HWY_INLINE Words add(Words total, Words left, Words right) { return add_widened(total, pairs(left, right)); }

  // These three take or give two 16-bit sums in each word.
  static HWY_INLINE Words pairs(Words left, Words right) {
    return hn::BitCast(Ints(), hn::SatWidenMulPairwiseAdd(Shorts(), hn::BitCast(Bytes(), left),
                                                          hn::BitCast(hn::Repartition<int8_t, Ints>(), right)));
  }
  // Left to itself, GCC would do all the multiplications first and move the totals about, and run out of registers.
  static HWY_INLINE Words add_narrow(Words sums, Words left, Words right) {
#if HWY_TARGET <= HWY_AVX2
    auto sum = sums.raw;
    asm volatile("vpaddw %1, %0, %0" : "+v"(sum) : "v"(pairs(left, right).raw));
    return Words{sum};
#else
    return hn::BitCast(Ints(), hn::Add(hn::BitCast(Shorts(), sums), hn::BitCast(Shorts(), pairs(left, right))));
#endif
  }
  static HWY_INLINE Words add_widened(Words total, Words sums) {
    const Words wide = hn::WidenMulPairwiseAdd(Ints(), hn::BitCast(Shorts(), sums), hn::Set(Shorts(), 1));
#if HWY_TARGET <= HWY_AVX2
    auto sum = total.raw;
    asm volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(wide.raw));
    return Words{sum};
#else
    return hn::Add(total, wide);
#endif
  }
};

#if HWY_TARGET <= HWY_AVX2
struct QuadDot {
  static constexpr int kMaxRows = kHasManyRegisters ? 12 : 6;
  static constexpr bool kSaturates = false;

  static bool is_in(const DotProducts& cpu) { return HWY_TARGET <= HWY_AVX3 ? cpu.avx512_vnni : cpu.avx_vnni; }

  static HWY_INLINE Words add(Words total, Words left, Words right) {
    auto sum = total.raw;
#if HWY_TARGET <= HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(left.raw), "v"(right.raw));
#else
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(left.raw), "x"(right.raw));
#endif
    return Words{sum};
  }
};
#else
struct QuadDot : PairwiseDot {
  static bool is_in(const DotProducts& /*cpu*/) { return false; }
};
#endif

// The bytes go as a float, since GCC would take some integers through a general register.
HWY_INLINE Words broadcast_quad(const void* from) {
  float quad = 0;
  std::memcpy(&quad, from, sizeof(quad));
  return hn::BitCast(Ints(), splat(quad));
}

// Three rows share a pointer, which is hidden from the optimiser: it would give each row a register, and run out.
template <int Rows>
class RowPointers {
 public:
  HWY_INLINE RowPointers(const void* first, int64_t stride) : stride_(stride) {
    for (int i = 0; i < kCount; ++i) pointers_[i] = static_cast<const uint8_t*>(first) + 3 * i * stride;
  }

  HWY_INLINE Words quad(int row, int offset = 0) const {
    return broadcast_quad(pointers_[row / 3] + row % 3 * stride_ + offset);
  }
  HWY_INLINE void advance(int bytes) {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) pointers_[i] = opaque(pointers_[i] + bytes);
  }

 private:
  static constexpr int kCount = (Rows + 2) / 3;

  std::array<const uint8_t*, kCount> pointers_;
  int64_t stride_;
};

template <typename Dot, int Rows>
HWY_FLATTEN void multiply_rows(const DotTile& tile) {
  std::array<Words, 2 * Rows> totals;
#pragma GCC unroll 24
  for (int i = 0; i < 2 * Rows; ++i) totals[i] = hn::Zero(Ints());
  const auto step = [&](const RowPointers<Rows>& a, const int8_t* codes, int offset) NDG_INLINED {
    const Words left = load_words(codes);
    const Words right = load_words(codes + kRowBytes / 2);
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      const Words quad = a.quad(row, offset);
      totals[2 * row] = Dot::add(totals[2 * row], quad, left);
      totals[2 * row + 1] = Dot::add(totals[2 * row + 1], quad, right);
    }
  };
  const auto for_each_two_quads = [&](const auto& two_steps) NDG_INLINED {
    RowPointers<Rows> a(tile.a, tile.a_stride);
    const int8_t* fetch = tile.fetch;
    const int64_t fetch_step = tile.fetch_step;
    const int8_t* panel = tile.panel;
    const int8_t* const end = panel + tile.quads * kRowBytes;
    do {
      __builtin_prefetch(fetch, 0, 2);
      if constexpr (kLanes >= 16) __builtin_prefetch(fetch + fetch_step, 0, 2);
      two_steps(a, panel);
      fetch += 2 * fetch_step;
      a.advance(8);
    } while ((panel += 2 * kRowBytes) != end);
  };
  const auto separate_steps = [&](const RowPointers<Rows>& a, const int8_t* codes) NDG_INLINED {
    step(a, codes, 0);
    step(a, codes + kRowBytes, 4);
  };
  if constexpr (Dot::kSaturates) {
    const auto joined_steps = [&](const RowPointers<Rows>& a, const int8_t* codes) NDG_INLINED {
      const std::array first = {load_words(codes), load_words(codes + kRowBytes / 2)};
      const Words second_left = load_words(codes + kRowBytes);
#pragma GCC unroll 24
      for (int i = 0; i < 2 * Rows; i += 2) {
        const std::array quads = {a.quad(i / 2), a.quad(i / 2, 4)};
        // AVX2 has no register for this one, so it is read again for each row.
        const std::array second = {second_left, load_words(opaque(codes) + 3 * kRowBytes / 2)};
#pragma GCC unroll 2
        for (int side = 0; side < 2; ++side) {
          const Words sums = Dot::add_narrow(Dot::pairs(quads[0], first[side]), quads[1], second[side]);
          totals[i + side] = Dot::add_widened(totals[i + side], sums);
        }
      }
    };
    tile.spill->joins_quads ? for_each_two_quads(joined_steps) : for_each_two_quads(separate_steps);
    for (const SpilledRow& row : tile.spill->rows) step({tile.a + 4 * row.quad, tile.a_stride}, row.codes.data(), 0);
  } else {
    for_each_two_quads(separate_steps);
  }
  int32_t* to = tile.totals;
#pragma GCC unroll 24
  for (int i = 0; i < 2 * Rows; ++i) hn::StoreU(totals[i], Ints(), to + i * kLanes);
}

// Returns where the panel goes on. A word of nibbles has one quad in the low halves of its bytes, and the next in the
// high ones.
template <typename Dot, int Bits, int Rows>
HWY_INLINE const uint8_t* add_block_products(std::array<Words, 2 * Rows>& totals, RowPointers<Rows>& a,
                                             const uint8_t* panel, int64_t depth) {
  const auto add = [](Words total, Words codes, Words quad) HWY_ATTR {
    if constexpr (Dot::kSaturates) {
      return Dot::add_narrow(total, codes, quad);
    } else {
      return Dot::add(total, codes, quad);
    }
  };
  const auto step = [&](Words left, Words right, int offset) HWY_ATTR {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      const Words quad = a.quad(row, offset);
      totals[2 * row] = add(totals[2 * row], left, quad);
      totals[2 * row + 1] = add(totals[2 * row + 1], right, quad);
    }
  };
  const uint8_t* const end = panel + depth * Bits / 32 * kRowBytes;
  do {
    prefetch_ahead(panel);
    const Words left = load_words(panel);
    const Words right = load_words(panel + kRowBytes / 2);
    if constexpr (Bits == 4) {
      const Words low = hn::Set(Ints(), 0x0F0F0F0F);
      step(hn::And(left, low), hn::And(right, low), 0);
      step(hn::And(hn::ShiftRight<4>(left), low), hn::And(hn::ShiftRight<4>(right), low), 4);
    } else {
      step(left, right, 0);
    }
    a.advance(32 / Bits);
  } while ((panel += kRowBytes) != end);
  return end;
}

// The integer totals of one block fill the registers, so the floating ones stay in memory. Without VNNI the totals have
// 16 bits, which hold eight quads of nibbles, so a longer block is done in pieces.
template <typename Dot, int Bits, int Rows>
HWY_FLATTEN void multiply_block_rows(const BlockTile& tile) {
  constexpr bool kIsNarrow = Dot::kSaturates;
  static_assert(!kIsNarrow || Bits == 4);
  RowPointers<Rows> a(tile.a, tile.a_stride);
  const uint8_t* panel = tile.panel;
  float* const results = tile.totals;
  const int64_t blocks = tile.blocks;
  for (int i = 0; i < 2 * Rows; ++i) store(splat(0), results + i * kLanes);
  for (int64_t block = 0, done = 0; block < blocks;) {
    const int64_t depth = kIsNarrow ? std::min<int64_t>(32, tile.block_size - done) : tile.block_size;
    const RoundedBlock* rounded = tile.a_blocks + block;
    const auto zero_point_term = [&](int i) HWY_ATTR {
      const Words zero_points = load_codes(tile.zero_points + block * kPanelWidth + i % 2 * kLanes);
      const Words negated_sum = hn::Set(Ints(), rounded[i / 2 * blocks].negated_sum);
      return hn::WidenMulPairwiseAdd(Ints(), hn::BitCast(Shorts(), zero_points), hn::BitCast(Shorts(), negated_sum));
    };
    std::array<Words, 2 * Rows> totals;
#pragma GCC unroll 16
    for (int i = 0; i < 2 * Rows; ++i) totals[i] = kIsNarrow ? hn::Zero(Ints()) : zero_point_term(i);
    panel = add_block_products<Dot, Bits, Rows>(totals, a, panel, depth);
    const std::array scales = {load(tile.scales + block * kPanelWidth),
                               load(tile.scales + block * kPanelWidth + kLanes)};
#pragma GCC unroll 16
    for (int i = 0; i < 2 * Rows; ++i) {
      if constexpr (kIsNarrow)
        totals[i] = Dot::add_widened(done == 0 ? zero_point_term(i) : hn::Zero(Ints()), totals[i]);
      const Vector scale = hn::Mul(scales[i % 2], splat(rounded[i / 2 * blocks].scale));
      store(hn::MulAdd(hn::ConvertTo(Floats(), totals[i]), scale, load(results + i * kLanes)), results + i * kLanes);
    }
    done = done + depth < tile.block_size ? done + depth : 0;
    block += done == 0;
  }
}

constexpr int kMaxBlockRows = kHasManyRegisters ? 8 : 4;

template <typename Dot>
void multiply(const DotTile& tile, int64_t rows) {
  static constexpr auto kByRows = []<int... Rows>(std::integer_sequence<int, Rows...>) {
    return std::array{&multiply_rows<Dot, Rows + 1>...};
  }(std::make_integer_sequence<int, Dot::kMaxRows>());
  kByRows[rows - 1](tile);
}

template <typename Dot, int Bits>
void multiply_blocks(const BlockTile& tile, int64_t rows) {
  static constexpr auto kByRows = []<int... Rows>(std::integer_sequence<int, Rows...>) {
    return std::array{&multiply_block_rows<Dot, Bits, Rows + 1>...};
  }(std::make_integer_sequence<int, kMaxBlockRows>());
  kByRows[rows - 1](tile);
}

template <typename Dot>
constexpr DotKernels kernels_of() {
  DotKernels kernels{kPanelWidth,   Dot::kMaxRows,           8,      false, Dot::kSaturates, multiply<Dot>,
                     kMaxBlockRows, multiply_blocks<Dot, 4>, nullptr};
  if constexpr (!Dot::kSaturates) kernels.multiply_byte_blocks = multiply_blocks<Dot, 8>;
  return kernels;
}

#if HWY_TARGET <= HWY_AVX3
// AMX has eight tiles of 16 rows by 64 bytes. Four hold totals, two hold rows of `a`, and two the halves of the panel.
constexpr int64_t kTileRows = 16;

void configure_tiles() {
  struct alignas(64) Configuration {
    std::array<uint8_t, 16> palette{1};
    std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration kConfiguration;
  asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
}

void release_tiles() { asm volatile("tilerelease"); }

template <int Tile>
HWY_INLINE void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
}

// This one spares the first-level cache, where the panel is to stay.
template <int Tile>
HWY_INLINE void stream_tile(const void* from, int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
HWY_INLINE void store_tile(int32_t* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(kRowBytes), "i"(Tile) : "memory");
}

template <int Totals, int A, int B>
HWY_INLINE void multiply_tiles() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Totals), "i"(A), "i"(B));
}

void multiply_by_tiles(const DotTile& tile, int64_t rows) {
  constexpr int64_t kMaxVectorRows = 2;
  if (rows <= kMaxVectorRows) return multiply<QuadDot>(tile, rows);
  const bool is_tall = rows > kTileRows;
  asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  const int8_t* fetch = tile.fetch;
  for (int64_t quad = 0; quad < tile.quads; quad += kTileRows) {
    stream_tile<4>(tile.a + 4 * quad, tile.a_stride);
    load_tile<6>(tile.panel + quad * kRowBytes, kRowBytes);
    multiply_tiles<0, 4, 6>();
    load_tile<7>(tile.panel + quad * kRowBytes + kRowBytes / 2, kRowBytes);
    multiply_tiles<1, 4, 7>();
    if (is_tall) {
      stream_tile<5>(tile.a + kTileRows * tile.a_stride + 4 * quad, tile.a_stride);
      multiply_tiles<2, 5, 6>();
      multiply_tiles<3, 5, 7>();
    }
    for (; fetch < tile.fetch + (quad + kTileRows) * tile.fetch_step; fetch += 64) __builtin_prefetch(fetch, 0, 2);
  }
  store_tile<0>(tile.totals);
  store_tile<1>(tile.totals + kLanes);
  if (!is_tall) return;
  store_tile<2>(tile.totals + kTileRows * kPanelWidth);
  store_tile<3>(tile.totals + kTileRows * kPanelWidth + kLanes);
}

constexpr DotKernels kAmx = [] {
  DotKernels kernels = kernels_of<QuadDot>();
  kernels.max_rows = 2 * kTileRows;
  kernels.depth_multiple = 4 * kTileRows;
  kernels.multiply = multiply_by_tiles;
  kernels.acquire_registers = configure_tiles;
  kernels.release_registers = release_tiles;
  return kernels;
}();
#endif

}  // namespace

const DotKernels* find_dot_kernels() {
  static constexpr DotKernels kPairwise = kernels_of<PairwiseDot>();
  static constexpr DotKernels kQuads = kernels_of<QuadDot>();
  const DotProducts cpu = dot_products();
#if HWY_TARGET <= HWY_AVX3
  if (cpu.amx && cpu.avx512_vnni) return &kAmx;
#endif
  return QuadDot::is_in(cpu) ? &kQuads : &kPairwise;
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

const DotKernels& dot_kernels() { return *NDG_DISPATCH(find_dot_kernels)(); }

}  // namespace ndg::core::helpers::cpu
#endif

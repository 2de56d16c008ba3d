// The register-blocked micro-kernel of SGEMM, as in GotoBLAS: up to 12 rows of A are broadcast against two vectors of a
// packed panel of B, and the epilogue is applied before the totals are stored.

#include <algorithm>

#include "helpers/cpu/gemm/micro_kernels.h"

#include "libnd4j/platform/cpu.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/gemm/micro_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

// Two vectors of totals for each row must fit in the registers.
constexpr int kMaxRows = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 12 : 6;

template <int Sides>
void activate(float* result, int64_t stride, int64_t rows, const Epilogue& epilogue) {
  with_activation(epilogue.activation, [&](const auto& function) HWY_ATTR {
    for (float* row = result; row < result + rows * stride; row += stride) {
      const Vector left = function(load(row));
      if constexpr (Sides == 2) store(function(load(row + kLanes)), row + kLanes);
      store(left, row);
    }
  });
}

// The totals may be the result. A column's terms are loaded once for several rows.
HWY_FLATTEN void finish(const float* totals, int64_t totals_stride, float* result, int64_t stride, int64_t rows,
                        int64_t columns, const Epilogue& epilogue) {
  constexpr int64_t kRowsTogether = 16;
  const float* residual = floats(epilogue.residual);
  with_activation(epilogue.activation, [&](const auto& function) HWY_ATTR {
    for (int64_t first = 0; first < rows; first += kRowsTogether) {
      for (int64_t column = 0; column < columns; column += kLanes) {
        const int64_t left = columns - column;
        const ColumnTerms terms(epilogue, column, left);
        for (int64_t row = first; row < std::min(rows, first + kRowsTogether); ++row) {
          const int64_t offset = row * stride + column;
          Vector value = terms.apply(load(totals + row * totals_stride + column, left));
          if (residual != nullptr) value = hn::Add(value, load(residual + offset, left));
          store(function(value), result + offset, left);
        }
      }
    }
  });
}

// A tile is two vectors wide, or one if it has no more columns than that.
template <int Rows, int Sides>
class Totals {
 public:
  HWY_INLINE explicit Totals(const Tile& tile) : tile_(tile) {
    for_each([&](Vector& total, int, int64_t) HWY_ATTR { total = splat(0); });
  }

#if HWY_ARCH_ARM_A64
  // NEON multiplies by one lane of a register, so one load of a row serves two steps along the depth. With intrinsics,
  // Clang would load many rows ahead, and run out of registers.
  HWY_INLINE void accumulate() {
    const int64_t stride = tile_.a_stride;
    const float* a = tile_.a;
    const float* panel = tile_.panel;
    const char* fetch = tile_.fetch != nullptr ? tile_.fetch : reinterpret_cast<const char*>(panel);
    const int64_t fetch_step = tile_.fetch_step;
    for (const float* end = a + tile_.depth / 2 * 2; a != end; a += 2, panel += 2 * kPanelWidth, fetch += fetch_step) {
      __builtin_prefetch(fetch, 0, 2);
      const std::array b = {vld1q_f32(panel), vld1q_f32(panel + 4), vld1q_f32(panel + 8), vld1q_f32(panel + 12)};
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        const float32x2_t factors = vld1_f32(a + row * stride);
#pragma GCC unroll 2
        for (int side = 0; side < Sides; ++side) {
          asm volatile("fmla %0.4s, %1.4s, %3.s[0]\n fmla %0.4s, %2.4s, %3.s[1]"
                       : "+w"(totals_[2 * row + side].raw)
                       : "w"(b[side]), "w"(b[2 + side]), "w"(factors));
        }
      }
    }
    if (tile_.depth % 2 == 0) return;
#pragma GCC unroll 24
    for (int i = 0; i < Sides * Rows; ++i) {
      Vector& total = totals_[i / Sides * 2 + i % Sides];
      total = hn::MulAdd(splat(a[i / Sides * stride]), load(panel + i % Sides * kLanes), total);
    }
  }
#else
  // Three rows share a pointer, which is hidden from the optimiser: it would give each row a register, and run out.
  HWY_INLINE void accumulate() {
    const int64_t stride = tile_.a_stride;
    const float* first = tile_.a;
    const float* second = first + 3 * stride;
    const float* third = first + 6 * stride;
    const float* fourth = first + 9 * stride;
    const float* panel = tile_.panel;
    const auto step = [&](int k) HWY_ATTR {
      const Vector left = load(panel + k * kPanelWidth);
      const Vector right = load(panel + k * kPanelWidth + kLanes);
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        const float* rows = row < 3 ? first : row < 6 ? second : row < 9 ? third : fourth;
        const Vector factor = splat(rows[row % 3 * stride + k]);
        totals_[2 * row] = hn::MulAdd(factor, left, totals_[2 * row]);
        if constexpr (Sides == 1) continue;
        totals_[2 * row + 1] = hn::MulAdd(factor, right, totals_[2 * row + 1]);
        keep_register(factor);
      }
    };
    const char* fetch = tile_.fetch != nullptr ? tile_.fetch : reinterpret_cast<const char*>(panel);
    const int64_t fetch_step = tile_.fetch_step;
    for (const float* end = panel + tile_.depth / 2 * 2 * kPanelWidth; panel != end; panel += 2 * kPanelWidth) {
      __builtin_prefetch(fetch, 0, 2);
      fetch += fetch_step;
      step(0);
      step(1);
      first = opaque(first + 2);
      if constexpr (Rows > 3) second = opaque(second + 2);
      if constexpr (Rows > 6) third = opaque(third + 2);
      if constexpr (Rows > 9) fourth = opaque(fourth + 2);
    }
    if (tile_.depth % 2 != 0) step(0);
  }
#endif

  HWY_INLINE void fetch_results() {
    for_each([&](Vector&, int, int64_t offset) HWY_ATTR { __builtin_prefetch(tile_.result + offset, 1, 3); });
    const float* residual = tile_.epilogue != nullptr ? floats(tile_.epilogue->residual) : nullptr;
    if (residual != nullptr)
      for_each([&](Vector&, int, int64_t offset) HWY_ATTR { __builtin_prefetch(residual + offset, 0, 3); });
  }

  HWY_INLINE void add(const float* array) {
    for_each([&](Vector& total, int, int64_t offset) HWY_ATTR { total = hn::Add(total, load(array + offset)); });
  }

  HWY_INLINE void apply_all_but_costly_activations(const Epilogue& epilogue) {
    apply_to_columns(floats(epilogue.bias), [](Vector total, Vector bias) HWY_ATTR { return hn::Add(total, bias); });
    apply_to_columns(floats(epilogue.scale), [](Vector total, Vector scale) HWY_ATTR { return hn::Mul(total, scale); });
    apply_to_columns(floats(epilogue.shift), [](Vector total, Vector shift) HWY_ATTR { return hn::Add(total, shift); });
    if (epilogue.residual != nullptr) add(floats(epilogue.residual));
    if (epilogue.activation.kind != Activation::Kind::Clamp) return;
    const Vector low = splat(epilogue.activation.low);
    const Vector high = splat(epilogue.activation.high);
    for_each([&](Vector& total, int, int64_t) HWY_ATTR { total = at_least(total, low); });
    if (epilogue.activation.high == Activation::kInfinity) return;
    for_each([&](Vector& total, int, int64_t) HWY_ATTR { total = at_most(total, high); });
  }

  HWY_INLINE void write() {
    float* result = tile_.result;
    for_each([&](Vector& total, int, int64_t offset) HWY_ATTR { store(total, result + offset); });
  }

 private:
  template <typename Combine>
  HWY_INLINE void apply_to_columns(const float* operand, const Combine& combine) {
    if (operand == nullptr) return;
    const std::array sides = {load(operand), load(operand + (Sides - 1) * kLanes)};
    for_each([&](Vector& total, int side, int64_t) HWY_ATTR { total = combine(total, sides[side]); });
  }

  template <typename Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    const int64_t stride = tile_.result_stride;
    int64_t offset = 0;
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      visit(totals_[2 * row], 0, offset);
      if constexpr (Sides == 2) visit(totals_[2 * row + 1], 1, offset + kLanes);
      offset = opaque(offset + stride);
    }
  }

  const Tile& tile_;
  std::array<Vector, 2 * Rows> totals_;
};

template <int Rows, int Sides>
HWY_FLATTEN void multiply_linear(const Tile& tile) {
  Totals<Rows, Sides> totals(tile);
  totals.fetch_results();
  totals.accumulate();
  if (tile.adds) totals.add(tile.result);
  if (tile.epilogue != nullptr) totals.apply_all_but_costly_activations(*tile.epilogue);
  totals.write();
}

template <int Rows, int Sides>
void multiply_whole(const Tile& tile) {
  multiply_linear<Rows, Sides>(tile);
  if (tile.epilogue != nullptr && tile.epilogue->activation.kind > Activation::Kind::Clamp)
    activate<Sides>(tile.result, tile.result_stride, Rows, *tile.epilogue);
}

template <int Sides, int... Rows>
constexpr auto whole_kernels(std::integer_sequence<int, Rows...> /*rows*/) {
  return decltype(MicroKernels::whole){nullptr, &multiply_whole<Rows + 1, Sides>...};
}
constexpr auto kWhole = whole_kernels<2>(std::make_integer_sequence<int, kMaxRows>());
constexpr auto kHalf = whole_kernels<1>(std::make_integer_sequence<int, kMaxRows>());

void multiply_partial(const Tile& tile, int64_t rows, int64_t columns) {
  if (columns == kLanes) return kHalf[rows](tile);
  HWY_ALIGN std::array<float, kMaxRows * kPanelWidth> totals;
  (columns < kLanes ? kHalf : kWhole)[rows]({tile.a, tile.a_stride, tile.panel, tile.depth, totals.data(), kPanelWidth,
                                             false, nullptr, tile.fetch, tile.fetch_step});
  if (tile.adds) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        totals[row * kPanelWidth + column] += tile.result[row * tile.result_stride + column];
    }
  }
  finish(totals.data(), kPanelWidth, tile.result, tile.result_stride, rows, columns,
         tile.epilogue != nullptr ? *tile.epilogue : Epilogue());
}

}  // namespace

void copy_to_panel(const float* first, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                   float* panel) {
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      // The hardware does not fetch ahead across rows, so the next panel's share of this one is asked for.
      __builtin_prefetch(first + k * row_stride + kPanelWidth, 0, 2);
      __builtin_prefetch(first + k * row_stride + 2 * kPanelWidth - 1, 0, 2);
      store(load(first + k * row_stride, columns), panel + k * kPanelWidth);
      store(columns > kLanes ? load(first + k * row_stride + kLanes, columns - kLanes) : splat(0),
            panel + k * kPanelWidth + kLanes);
    }
    return;
  }
  if (columns < kPanelWidth) std::fill_n(panel, depth * kPanelWidth, 0);
  copy_transposed(first, column_stride, row_stride, columns, depth, panel, kPanelWidth);
}

const MicroKernels* find_micro_kernels() {
  static constexpr MicroKernels kKernels{kPanelWidth, kMaxRows, kWhole, multiply_partial, finish};
  return &kKernels;
}

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

const MicroKernels& micro_kernels() { return *NDG_DISPATCH(find_micro_kernels)(); }
int64_t panel_width() { return micro_kernels().width; }

void pack_panel(const float* first, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                float* panel) {
  NDG_DISPATCH(copy_to_panel)(first, row_stride, column_stride, depth, columns, panel);
}

int64_t blocking_cache_bytes() {
  static const int64_t bytes = std::clamp<int64_t>(l2_cache_bytes(), 512 << 10, 2 << 20);
  return bytes;
}

}  // namespace ndg::core::helpers::cpu
#endif

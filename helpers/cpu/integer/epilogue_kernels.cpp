// The steps of an integer epilogue, on four rows of a panel at a time, which stay in registers throughout.
#include <algorithm>

#include "helpers/cpu/integer/integer.h"
#include "loops/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "helpers/cpu/integer/epilogue_kernels.cpp"
#include <hwy/foreach_target.h>

#include "helpers/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ndg::core::helpers::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRows = 4;
// Adding this rounds a small number to the nearest whole one, and leaves that in the low bits.
constexpr float kRounder = 0x1.8p23F;

// Holds a quantisation's numbers as vectors.
struct Quantizer {
  HWY_INLINE explicit Quantizer(const IntegerStep& step)
      : divides(step.scale != 1),
        is_unsigned(step.dtype == DType::UInt8),
        scale(splat(step.scale)),
        reciprocal(splat(divides ? 1 / step.scale : 1)),
        low(real_of(step, lowest_code(step.dtype))),
        high(real_of(step, lowest_code(step.dtype) + 255)),
        of_nan(real_of(step, 0)),
        lowest(hn::BitCast(Ints(), splat(kRounder + static_cast<float>(lowest_code(step.dtype) - step.zero_point)))),
        sign_bit(hn::Set(Bytes(), -lowest_code(step.dtype))) {}

  static HWY_INLINE Vector real_of(const IntegerStep& step, int32_t code) {
    return splat(static_cast<float>(code - step.zero_point) * step.scale);
  }

  bool divides;
  bool is_unsigned;
  Vector scale;
  Vector reciprocal;
  Vector low;
  Vector high;
  Vector of_nan;
  Words lowest;  // These are the bits that the lowest code has once it is rounded.
  hn::Vec<Bytes> sign_bit;
};

// `IsWhole` says that the tile has all of a panel's columns.
template <bool IsWhole>
class Rows {
 public:
  // Where there are fewer than four rows, the last is done again.
  HWY_INLINE Rows(const TileOfTotals& tile, const std::array<Words, 2>& offsets, int64_t first, int64_t stride)
      : columns_(tile.columns) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const int64_t own = std::min(first + row, tile.rows - 1);
      starts_[row] = (tile.first_row + own) * stride + tile.first_column;
      for (int side = 0; side < 2; ++side) {
        const Words totals = load_words(tile.totals + own * kPanelWidth + side * kLanes);
        values_[2 * row + side] = hn::ConvertTo(Floats(), hn::Add(totals, offsets[side]));
      }
    }
  }

  template <typename Combine>
  HWY_INLINE void combine_columns(const std::array<Vector, 2>& sides, const Combine& combine) {
    update([&](Vector value, int, int side) HWY_ATTR { return combine(value, sides[side]); });
  }

  HWY_INLINE void add_residual(const IntegerStep& step) {
    if (step.dtype == DType::Float32) {
      return update([&](Vector value, int row, int side) HWY_ATTR {
        return hn::Add(value, load(floats(step.operand) + starts_[row] + side * kLanes, count(side)));
      });
    }
    // With its top bit flipped, a signed code is unsigned. Either then becomes the low bits of the rounder.
    const int32_t shift = -lowest_code(step.dtype);
    const Words bits = hn::Or(hn::BitCast(Ints(), splat(kRounder)), hn::Set(Ints(), shift));
    const Vector zero = splat(kRounder + static_cast<float>(step.zero_point + shift));
    const Vector scale = splat(step.scale);
    update([&](Vector value, int row, int side) HWY_ATTR {
      const Words codes =
          load_codes(static_cast<const uint8_t*>(step.operand) + starts_[row] + side * kLanes, count(side));
      return hn::Add(value, hn::Mul(hn::Sub(hn::BitCast(Floats(), hn::Xor(codes, bits)), zero), scale));
    });
  }

  HWY_INLINE void activate(const Activation& activation) {
    with_activation(activation, [&](const auto& function) HWY_ATTR {
      update([&](Vector value, int, int) HWY_ATTR { return function(value); });
    });
  }

  // Leaves the code less its zero point, plus the rounder. A NaN gives the code 0, as a cast does.
  HWY_INLINE void quantize(const Quantizer& to) {
    if (HWY_TARGET <= HWY_AVX2 && to.is_unsigned) {
      // That code is then the lowest, and x86's maximum returns its second operand for a NaN.
      update([&](Vector x, int, int) HWY_ATTR { return hn::Min(hn::Max(x, to.low), to.high); });
    } else {
      update([&](Vector x, int, int)
                 HWY_ATTR { return hn::IfThenElse(hn::IsNaN(x), to.of_nan, hn::Clamp(x, to.low, to.high)); });
    }
    if (to.divides) divide(to.scale, to.reciprocal);
    update([](Vector x, int, int) HWY_ATTR { return hn::Add(x, splat(kRounder)); });
  }

  HWY_INLINE void dequantize(Vector scale) {
    update([&](Vector x, int, int) HWY_ATTR { return hn::Mul(hn::Sub(x, splat(kRounder)), scale); });
  }

  HWY_INLINE void store_floats(float* result) const {
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kRows; ++i) store(values_[i], result + starts_[i / 2] + i % 2 * kLanes, count(i % 2));
  }

  // A vector of bytes holds two rows. The codes count from the lowest until they are stored.
  HWY_INLINE void store_codes(const Quantizer& to, const uint8_t* table, uint8_t* result) const {
    const hn::Repartition<int16_t, Ints> shorts;
    const hn::Half<Bytes> half;
    const auto row_of_shorts = [&](int row) HWY_ATTR {
      return hn::OrderedDemote2To(shorts, hn::Sub(hn::BitCast(Ints(), values_[2 * row]), to.lowest),
                                  hn::Sub(hn::BitCast(Ints(), values_[2 * row + 1]), to.lowest));
    };
#pragma GCC unroll 2
    for (int row = 0; row < kRows; row += 2) {
      auto codes = hn::OrderedDemote2To(Bytes(), row_of_shorts(row), row_of_shorts(row + 1));
      codes = table != nullptr ? look_up(table, codes) : hn::Xor(codes, to.sign_bit);
      if constexpr (IsWhole) {
        hn::StoreU(hn::LowerHalf(half, codes), half, result + starts_[row]);
        hn::StoreU(hn::UpperHalf(half, codes), half, result + starts_[row + 1]);
      } else {
        hn::StoreN(hn::LowerHalf(half, codes), half, result + starts_[row], columns_);
        hn::StoreN(hn::UpperHalf(half, codes), half, result + starts_[row + 1], columns_);
      }
    }
  }

 private:
  HWY_INLINE int64_t count(int side) const { return IsWhole ? kLanes : std::max<int64_t>(columns_ - side * kLanes, 0); }

  template <typename Change>
  HWY_INLINE void update(const Change& change) {
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kRows; ++i) values_[i] = change(values_[i], i / 2, i % 2);
  }

  // A product with the reciprocal, corrected once by its exact remainder, is the correctly rounded quotient
  // (Brisebarre, Muller and Raina, 2004).
  HWY_INLINE void divide(Vector divisor, [[maybe_unused]] Vector reciprocal) {
    update([&](Vector x, int, int) HWY_ATTR {
      if constexpr (HWY_NATIVE_FMA) {
        const Vector estimate = hn::Mul(x, reciprocal);
        return hn::MulAdd(hn::NegMulAdd(estimate, divisor, x), reciprocal, estimate);
      } else {
        return hn::Div(x, divisor);
      }
    });
  }

  // A shuffle chooses among 16 bytes, so there is one for each value of the high four bits.
  static HWY_INLINE hn::Vec<Bytes> look_up(const uint8_t* table, hn::Vec<Bytes> codes) {
    const auto low = hn::And(codes, hn::Set(Bytes(), 15));
    std::array<hn::Vec<Bytes>, 4> quarters;
    const auto has = [&](uint8_t bit) HWY_ATTR { return hn::TestBit(codes, hn::Set(Bytes(), bit)); };
    const auto choose = [&](const std::array<hn::Vec<Bytes>, 4>& four, uint8_t bit) HWY_ATTR {
      return hn::IfThenElse(has(2 * bit), hn::IfThenElse(has(bit), four[3], four[2]),
                            hn::IfThenElse(has(bit), four[1], four[0]));
    };
#pragma GCC unroll 4
    for (int quarter = 0; quarter < 4; ++quarter) {
      const auto part = [&](int i) HWY_ATTR {
        return hn::TableLookupBytes(hn::LoadDup128(Bytes(), table + 64 * quarter + 16 * i), low);
      };
      quarters[quarter] = choose({part(0), part(1), part(2), part(3)}, 16);
    }
    return choose(quarters, 64);
  }

  int64_t columns_;
  std::array<int64_t, kRows> starts_;
  std::array<Vector, 2 * kRows> values_;
};

// Most lists of steps start with a scale and end with a quantisation. Those two are prepared once for all the rows.
template <bool IsWhole>
HWY_FLATTEN void finish_rows(const TileOfTotals& given, const IntegerEpilogue& epilogue) {
  using enum IntegerStep::Kind;
  const TileOfTotals tile = given;  // A store of bytes might change the original, for all that the compiler knows.
  const int64_t stride = epilogue.columns;
  std::byte* const result = epilogue.result;
  std::span steps = epilogue.steps;
  const auto take_last_if = [&](IntegerStep::Kind kind) {
    return steps.back().kind == kind ? &std::exchange(steps, steps.first(steps.size() - 1)).back() : nullptr;
  };
  const auto columns_of = [&](const IntegerStep& step) HWY_ATTR {
    const float* first = floats(step.operand) + tile.first_column;
    const int64_t count = IsWhole ? kPanelWidth : tile.columns;
    return std::array{load(first, count), load(first + kLanes, std::max<int64_t>(count - kLanes, 0))};
  };
  const auto multiply = [](Vector a, Vector b) HWY_ATTR { return hn::Mul(a, b); };
  const IntegerStep* lookup = take_last_if(Lookup);
  const auto* table = static_cast<const uint8_t*>(lookup != nullptr ? lookup->operand : nullptr);
  const IntegerStep* last = take_last_if(Quantize);
  const Quantizer to_codes(last != nullptr ? *last : IntegerStep{Quantize});
  const bool scales_first = !steps.empty() && steps.front().kind == Multiply;
  const std::array factors = scales_first ? columns_of(steps.front()) : std::array{splat(1), splat(1)};
  const std::array offsets = {load_words(tile.offsets), load_words(tile.offsets + kLanes)};
  for (int64_t first = 0; first < tile.rows; first += kRows) {
    Rows<IsWhole> rows(tile, offsets, first, stride);
    rows.combine_columns(factors, multiply);
    for (const IntegerStep& step : steps.subspan(scales_first ? 1 : 0)) {
      switch (step.kind) {
        case Multiply: rows.combine_columns(columns_of(step), multiply); break;
        case Add:
          rows.combine_columns(columns_of(step), [](Vector a, Vector b) HWY_ATTR { return hn::Add(a, b); });
          break;
        case AddResidual: rows.add_residual(step); break;
        case Activate: rows.activate(step.activation); break;
        case Quantize: rows.quantize(Quantizer(step)); break;
        case Dequantize: rows.dequantize(splat(step.scale)); break;
        case Lookup: break;
      }
    }
    if (last == nullptr) {
      rows.store_floats(reinterpret_cast<float*>(result));
      continue;
    }
    rows.quantize(to_codes);
    rows.store_codes(to_codes, table, reinterpret_cast<uint8_t*>(result));
  }
}

void store_totals(const TileOfTotals& tile, const IntegerEpilogue& epilogue) {
  for (int64_t row = 0; row < tile.rows; ++row) {
    int32_t* to =
        reinterpret_cast<int32_t*>(epilogue.result) + (tile.first_row + row) * epilogue.columns + tile.first_column;
    for (int64_t lane = 0; lane < tile.columns; lane += kLanes) {
      hn::StoreN(hn::Add(load_words(tile.totals + row * kPanelWidth + lane), load_words(tile.offsets + lane)), Ints(),
                 to + lane, tile.columns - lane);
    }
  }
}

void finish_tile(const TileOfTotals& tile, const IntegerEpilogue& epilogue) {
  if (epilogue.steps.empty()) return store_totals(tile, epilogue);
  tile.columns == kPanelWidth ? finish_rows<true>(tile, epilogue) : finish_rows<false>(tile, epilogue);
}

}  // namespace

FinishTile find_tile_finisher() { return finish_tile; }

}  // namespace ndg::core::helpers::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::helpers::cpu {

FinishTile tile_finisher() { return NDG_DISPATCH(find_tile_finisher)(); }

}  // namespace ndg::core::helpers::cpu
#endif

// These kernels load tiles from arrays of any dtype and strides, and store tiles to them.
#include <string_view>

#include "loops/cpu/dispatch.h"
#include "loops/cpu/tile_kernels.h"
#include "loops/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops/cpu/transfer_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Stored>
using Computed = decltype(scalar::widen(Stored{}));

// Loads a tile whose columns are contiguous in the array, by 4 x 4 transposes. Returns how many columns were loaded.
template <typename T>
int64_t load_transposed(T* HWY_RESTRICT tile, const T* first, const Block& block) {
  const hn::FixedTag<T, 4> d;
  int64_t column = 0;
  for (; column + 4 <= block.width; column += 4) {
    for (int64_t row = 0; row < block.rows; row += 4) {
      const T* from = first + column * block.step + row;
      const auto a = hn::LoadU(d, from);
      const auto b = hn::LoadU(d, from + block.step);
      const auto c = hn::LoadU(d, from + 2 * block.step);
      const auto e = hn::LoadU(d, from + 3 * block.step);
      T* to = tile + row * block.width + column;
      hn::StoreU(hn::InterleaveLower(d, hn::InterleaveLower(d, a, c), hn::InterleaveLower(d, b, e)), d, to);
      hn::StoreU(hn::InterleaveUpper(d, hn::InterleaveLower(d, a, c), hn::InterleaveLower(d, b, e)), d,
                 to + block.width);
      hn::StoreU(hn::InterleaveLower(d, hn::InterleaveUpper(d, a, c), hn::InterleaveUpper(d, b, e)), d,
                 to + 2 * block.width);
      hn::StoreU(hn::InterleaveUpper(d, hn::InterleaveUpper(d, a, c), hn::InterleaveUpper(d, b, e)), d,
                 to + 3 * block.width);
    }
  }
  return column;
}

// This makes pixels of a picture's three planes.
template <typename Stored>
void interleave_three(Computed<Stored>* HWY_RESTRICT tile, const Stored* first, int64_t step, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int column = 0; column < 3; ++column) tile[3 * row + column] = scalar::widen(first[column * step + row]);
  }
}

template <typename Stored>
void load_by_columns(Computed<Stored>* HWY_RESTRICT tile, const Stored* first, const Block& block) {
  if constexpr (std::is_arithmetic_v<Stored> && sizeof(Stored) <= 4) {
    if (block.row_step == 1 && block.width == 3) return interleave_three(tile, first, block.step, block.rows);
  }
  int64_t column = 0;
  if constexpr (sizeof(Stored) == 4 && scalar::kIsSame<Stored, Computed<Stored>>) {
    if (block.row_step == 1 && block.rows % 4 == 0) column = load_transposed(tile, first, block);
  }
  for (; column < block.width; ++column) {
    const Stored* from = first + column * block.step;
    for (int64_t row = 0; row < block.rows; ++row)
      tile[row * block.width + column] = scalar::widen(from[row * block.row_step]);
  }
}

template <typename Stored>
void load(void* tile, const void* first, const Block& where) {
  const Block block = where.is_packed() ? Block{where.width * where.rows, 1, 1, 0} : where;
  if (block.rows > 1 && block.row_step != 0 && std::abs(block.row_step) < std::abs(block.step)) {
    return load_by_columns(static_cast<Computed<Stored>*>(tile), static_cast<const Stored*>(first), block);
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* HWY_RESTRICT to = static_cast<Computed<Stored>*>(tile) + row * block.width;
    const Stored* HWY_RESTRICT from = static_cast<const Stored*>(first) + row * block.row_step;
    if (block.step == 1) {
      for (int64_t i = 0; i < block.width; ++i) to[i] = scalar::widen(from[i]);
    } else if (block.step == 0) {
      const auto value = scalar::widen(*from);
      for (int64_t i = 0; i < block.width; ++i) to[i] = value;
    } else {
      for (int64_t i = 0; i < block.width; ++i) to[i] = scalar::widen(from[i * block.step]);
    }
  }
}

template <typename Stored>
void store(const void* tile, void* first, const Block& where) {
  const Block block = where.is_packed() ? Block{where.width * where.rows, 1, 1, 0} : where;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* HWY_RESTRICT from = static_cast<const Computed<Stored>*>(tile) + row * block.width;
    Stored* HWY_RESTRICT to = static_cast<Stored*>(first) + row * block.row_step;
    if (block.step == 1) {
      for (int64_t i = 0; i < block.width; ++i) to[i] = scalar::narrow<Stored>(from[i]);
    } else {
      for (int64_t i = 0; i < block.width; ++i) to[i * block.step] = scalar::narrow<Stored>(from[i]);
    }
  }
}

void stream(const void* tile, void* first, const Block& block, int64_t element_size) {
  const hn::CappedTag<uint32_t, kCacheLine / 4> d;
  const int64_t words = block.width * element_size / 4;
  for (int64_t row = 0; row < block.rows; ++row) {
    const uint32_t* from = static_cast<const uint32_t*>(tile) + row * words;
    uint32_t* to = static_cast<uint32_t*>(first) + row * block.row_step * element_size / 4;
    for (int64_t i = 0; i < words; i += static_cast<int64_t>(hn::Lanes(d)))
      hn::Stream(hn::LoadU(d, from + i), d, to + i);
  }
}

void load_positions(void* tile, const void* first, const Block& where) {
  const Block block = where;
  for (int64_t row = 0; row < block.rows; ++row) {
    int64_t* HWY_RESTRICT to = static_cast<int64_t*>(tile) + row * block.width;
    const int64_t start = *static_cast<const int64_t*>(first) + row * block.row_step;
    for (int64_t i = 0; i < block.width; ++i) to[i] = start + i * block.step;
  }
}

}  // namespace

LoadKernel find_load_kernel(DType stored) {
  return with_stored_type(stored, []<typename T>(T) -> LoadKernel { return &load<T>; });
}

StoreKernel find_store_kernel(DType stored) {
  return with_stored_type(stored, []<typename T>(T) -> StoreKernel { return &store<T>; });
}

StreamKernel find_stream_kernel() { return &stream; }
LoadKernel find_position_kernel() { return &load_positions; }

}  // namespace ndg::core::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::cpu {

LoadKernel load_kernel(DType stored) { return NDG_DISPATCH(find_load_kernel)(stored); }
StoreKernel store_kernel(DType stored) { return NDG_DISPATCH(find_store_kernel)(stored); }
StreamKernel stream_kernel() { return NDG_DISPATCH(find_stream_kernel)(); }
LoadKernel position_kernel() { return NDG_DISPATCH(find_position_kernel)(); }

}  // namespace ndg::core::cpu
#endif

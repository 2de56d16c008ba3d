// These kernels fold a tile into a reduction's running totals. A sum is a blocked summation: SIMD lanes add a short
// stretch, the lanes are added pairwise, and the result goes into the total, which is float64 for floats.
#include <algorithm>

#include "loops/cpu/dispatch.h"
#include "loops/cpu/tile_kernels.h"
#include "loops/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops/cpu/fold_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kParts = 4;
constexpr int64_t kLanes = 16;
// A lane adds in the elements' own type, so it takes only a few of them before it goes into the wider total.
constexpr int64_t kStretch = 16 * kLanes;

template <Primitive Reduction, typename T>
HWY_INLINE T combine(T a, T b) {
  if constexpr (Reduction == Primitive::Sum)
    return scalar::add(a, b);
  else if constexpr (Reduction == Primitive::Product)
    return scalar::multiply(a, b);
  else if constexpr (Reduction == Primitive::ReduceMax)
    return scalar::maximum(a, b);
  else
    return scalar::minimum(a, b);
}

template <Primitive Reduction, int Lanes, typename T>
HWY_INLINE T fold_lanes(std::array<T, kParts * kLanes>& lanes) {
  if constexpr (Lanes == 1) {
    return lanes[0];
  } else {
#pragma GCC unroll 1  // Unrolled early, the loop would not be vectorised.
    for (int i = 0; i < Lanes / 2; ++i) lanes[i] = combine<Reduction>(lanes[i], lanes[i + Lanes / 2]);
    return fold_lanes<Reduction, Lanes / 2>(lanes);
  }
}

// The values are read as several parts side by side, which keeps more of memory busy. The count of lanes is fixed, so
// every instruction set adds in the same order.
template <Primitive Reduction, int Parts, typename T>
HWY_INLINE T fold_parts(const T* values, int64_t part_stride, int64_t length) {
  std::array<T, kParts * kLanes> lanes;
  for (int part = 0; part < Parts; ++part) {
    for (int i = 0; i < kLanes; ++i) lanes[part * kLanes + i] = values[part * part_stride + i];
  }
  for (int64_t at = kLanes; at < length; at += kLanes) {
    for (int part = 0; part < Parts; ++part) {
#pragma GCC unroll 4
      for (int i = 0; i < kLanes; ++i) {
        lanes[part * kLanes + i] = combine<Reduction>(lanes[part * kLanes + i], values[part * part_stride + at + i]);
      }
    }
  }
  return fold_lanes<Reduction, Parts * kLanes>(lanes);
}

template <Primitive Reduction, typename T, typename Total>
void fold_along_rows(void* totals, const void* tile, int64_t width, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = static_cast<const T*>(tile) + row * width;
    Total total = static_cast<Total*>(totals)[row];
    int64_t done = width - width % (kParts * kLanes);
    for (int64_t at = 0, part = done / kParts; at < part; at += kStretch) {
      total = combine<Reduction, Total>(
          total, fold_parts<Reduction, kParts>(values + at, part, std::min(kStretch, part - at)));
    }
    if (const int64_t length = width - done - width % kLanes; length > 0) {
      total = combine<Reduction, Total>(total, fold_parts<Reduction, 1>(values + done, 0, length));
      done += length;
    }
    for (; done < width; ++done) total = combine<Reduction, Total>(total, values[done]);
    static_cast<Total*>(totals)[row] = total;
  }
}

template <Primitive Reduction, typename T, typename Total>
void fold_down_columns(void* totals, const void* tile, int64_t width, int64_t rows) {
  auto* HWY_RESTRICT column_totals = static_cast<Total*>(totals);
  const T* HWY_RESTRICT values = static_cast<const T*>(tile);
  for (; rows >= 4; rows -= 4, values += 4 * width) {
    for (int64_t i = 0; i < width; ++i) {
      const T upper = combine<Reduction>(values[i], values[width + i]);
      const T lower = combine<Reduction>(values[2 * width + i], values[3 * width + i]);
      column_totals[i] = combine<Reduction, Total>(column_totals[i], combine<Reduction>(upper, lower));
    }
  }
  for (; rows > 0; --rows, values += width) {
    for (int64_t i = 0; i < width; ++i) column_totals[i] = combine<Reduction, Total>(column_totals[i], values[i]);
  }
}

template <Primitive Reduction>
FoldKernel kernel_for(DType dtype, FoldDirection direction) {
  return with_compute_type(dtype, [&]<typename T>(T) -> FoldKernel {
    using Total = std::conditional_t<Reduction == Primitive::Sum && scalar::kIsFloat<T>, double, T>;
    if (direction == FoldDirection::AlongRows) return &fold_along_rows<Reduction, T, Total>;
    return &fold_down_columns<Reduction, T, Total>;
  });
}

}  // namespace

FoldKernel find_fold_kernel(Primitive reduction, DType dtype, FoldDirection direction) {
  switch (reduction) {
    case Primitive::Sum: return kernel_for<Primitive::Sum>(dtype, direction);
    case Primitive::Product: return kernel_for<Primitive::Product>(dtype, direction);
    case Primitive::ReduceMax: return kernel_for<Primitive::ReduceMax>(dtype, direction);
    default: return kernel_for<Primitive::ReduceMin>(dtype, direction);
  }
}

}  // namespace ndg::core::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::cpu {

FoldKernel fold_kernel(Primitive reduction, DType dtype, FoldDirection direction) {
  return NDG_DISPATCH(find_fold_kernel)(reduction, dtype, direction);
}

}  // namespace ndg::core::cpu
#endif

// Folding a tile into a reduction's running totals.
#include "loops/cpu/tile_kernels.h"
#include "loops/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops/cpu/fold_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ndg::core::cpu::HWY_NAMESPACE {
namespace {

template <Primitive Reduction, typename T>
HWY_INLINE T combine(T a, T b) {
  if constexpr (Reduction == Primitive::Sum)
    return scalar::add(a, b);
  else if constexpr (Reduction == Primitive::Product)
    return scalar::multiply(a, b);
  else if constexpr (Reduction == Primitive::Largest)
    return scalar::maximum(a, b);
  else
    return scalar::minimum(a, b);
}

template <Primitive Reduction, int Lanes, typename T>
HWY_INLINE T fold_lanes(std::array<T, 64>& lanes) {
  if constexpr (Lanes == 1) {
    return lanes[0];
  } else {
#pragma GCC unroll 1  // Unrolled early, the loop would not be vectorised.
    for (int i = 0; i < Lanes / 2; ++i) lanes[i] = combine<Reduction>(lanes[i], lanes[i + Lanes / 2]);
    return fold_lanes<Reduction, Lanes / 2>(lanes);
  }
}

// The count of independent lanes is fixed, so every instruction set adds in the same order.
template <Primitive Reduction, int Lanes, typename T>
HWY_INLINE T fold_groups(const T* values, int64_t groups) {
  std::array<T, 64> lanes;
  for (int i = 0; i < Lanes; ++i) lanes[i] = values[i];
  for (int64_t group = 1; group < groups; ++group) {
#pragma GCC unroll 8
    for (int i = 0; i < Lanes; ++i) lanes[i] = combine<Reduction>(lanes[i], values[group * Lanes + i]);
  }
  return fold_lanes<Reduction, Lanes>(lanes);
}

template <Primitive Reduction, typename T, typename Total>
void fold_along_rows(void* totals, const void* tile, int64_t width, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = static_cast<const T*>(tile) + row * width;
    Total total = static_cast<Total*>(totals)[row];
    int64_t done = width / 64 * 64;
    if (done > 0) total = combine<Reduction, Total>(total, fold_groups<Reduction, 64>(values, width / 64));
    if (const int64_t groups = (width - done) / 16; groups > 0) {
      total = combine<Reduction, Total>(total, fold_groups<Reduction, 16>(values + done, groups));
      done += groups * 16;
    }
    for (; done < width; ++done) total = combine<Reduction, Total>(total, values[done]);
    static_cast<Total*>(totals)[row] = total;
  }
}

template <Primitive Reduction, typename T, typename Total>
void fold_down_columns(void* totals, const void* tile, int64_t width, int64_t rows) {
  auto* HWY_RESTRICT column_totals = static_cast<Total*>(totals);
  for (int64_t row = 0; row < rows; ++row) {
    const T* HWY_RESTRICT values = static_cast<const T*>(tile) + row * width;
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
    case Primitive::Largest: return kernel_for<Primitive::Largest>(dtype, direction);
    default: return kernel_for<Primitive::Smallest>(dtype, direction);
  }
}

}  // namespace ndg::core::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ndg::core::cpu {

HWY_EXPORT(find_fold_kernel);

FoldKernel fold_kernel(Primitive reduction, DType dtype, FoldDirection direction) {
  return HWY_DYNAMIC_DISPATCH(find_fold_kernel)(reduction, dtype, direction);
}

}  // namespace ndg::core::cpu
#endif

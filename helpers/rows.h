#pragma once

#include <optional>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers {

// Returns the stride from one row to the next, if the view is dense in this order but for equal gaps after its rows.
// A slice of an NHWC image's channels is such a view. It must not be empty.
inline std::optional<int64_t> row_stride(const View& view, const Axes& order) {
  const View ordered = view.permute(order);
  const int64_t width = ordered.shape.back();
  const int64_t rows = view.count() / width;
  const std::optional<Strides> strides = reshaped_strides(ordered.shape, ordered.strides, {rows, width});
  if (!strides || (width > 1 && ordered.strides.back() != 1) || (rows > 1 && strides->front() < width))
    return std::nullopt;
  return rows > 1 ? strides->front() : width;
}

// Tells whether it is such a view, and each row is whole vectors of 16 bytes. It starts `offset` elements into a block.
inline bool has_aligned_rows(const View& view, const Axes& order, int64_t offset) {
  constexpr int64_t kVectorBytes = 16;
  const std::optional<int64_t> stride = row_stride(view, order);
  return stride && (*stride | offset | view.shape[order.back()]) * size_of(view.dtype) % kVectorBytes == 0;
}

}  // namespace ndg::core::helpers

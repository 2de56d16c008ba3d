#pragma once

#include <algorithm>
#include <cstdint>

#include "libnd4j/array/view.h"

namespace ndg::core {

// Returns the addresses of an array's lowest byte and of one past its highest. They are equal if it is empty.
inline Extent byte_extent(uintptr_t first_element, DType dtype, const Shape& shape, const Strides& strides) {
  const Extent extent = extent_of(shape, strides);
  const auto first = static_cast<int64_t>(first_element);
  return {first + extent.begin * size_of(dtype), first + extent.end * size_of(dtype)};
}

inline bool intersect(const Extent& a, const Extent& b) { return std::max(a.begin, b.begin) < std::min(a.end, b.end); }

// Returns false only if the two cannot have an element in common.
inline bool may_overlap(const View& a, const View& b) {
  return intersect(byte_extent(reinterpret_cast<uintptr_t>(a.data), a.dtype, a.shape, a.strides),
                   byte_extent(reinterpret_cast<uintptr_t>(b.data), b.dtype, b.shape, b.strides));
}

}  // namespace ndg::core

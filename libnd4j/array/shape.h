#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <optional>

#include "libnd4j/small_vector.h"

namespace ndg::core {

inline constexpr int kMaxRank = 32;

using Shape = SmallVector<int64_t>;
using Strides = SmallVector<int64_t>;  // In elements; may be zero or negative.
using Axes = SmallVector<int64_t>;

// Sizes come from files and callers, so arithmetic on them fails instead of overflowing.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

constexpr int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

// Fails for a negative size, a rank past kMaxRank, or a count whose bytes would overflow.
int64_t element_count(const Shape& shape);

// 0, 1, ..., rank - 1.
Axes all_axes(int64_t rank);
// 0, 2, ..., rank - 1, 1: the axes of [batch, channels, spatial...] with the channels moved to the end.
Axes channels_last(int64_t rank);
// The order that transposes each matrix of a batch.
Axes last_two_swapped(int64_t rank);

// Dense strides under which order.front() varies slowest and order.back() fastest.
Strides dense_strides(const Shape& shape, const Axes& order);
Strides c_strides(const Shape& shape);
Strides f_strides(const Shape& shape);

// The axes from slowest to fastest in memory. Axes of size 1 or stride 0 say nothing, and keep their places.
Axes memory_order(const Shape& shape, const Strides& strides);

// Whether the elements fill one block of memory, in any order of the axes.
bool is_dense(const Shape& shape, const Strides& strides);
bool is_c_contiguous(const Shape& shape, const Strides& strides);

// False only if no two indices can share an element.
bool may_overlap_itself(const Shape& shape, const Strides& strides);

// The offsets, from the first element, of the lowest element and of the one past the highest. Both 0 if empty.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};
Extent extent_of(const Shape& shape, const Strides& strides);

// The strides that show the same elements, in C order, under another shape; nothing if that needs a copy.
std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& target);

// The strides that stretch `shape` to `target` by NumPy's rule. The shapes must be compatible.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

template <typename List>
List permuted(const List& list, const Axes& order) {
  List result;
  for (int64_t axis : order) result.push_back(list[axis]);
  return result;
}

}  // namespace ndg::core

#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <optional>

#include "libnd4j/small_vector.h"

namespace ndg::core {

inline constexpr int kMaxRank = 32;

using Shape = SmallVector<int64_t>;
using Strides = SmallVector<int64_t>;  // Strides count elements, and may be zero or negative.
using Axes = SmallVector<int64_t>;

// Sizes come from files and callers, so arithmetic on them fails instead of overflowing.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

constexpr int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

// Fails for a negative size, a rank past kMaxRank, or a count whose bytes would overflow.
int64_t element_count(const Shape& shape);

// Returns 0, 1, ..., rank - 1.
Axes all_axes(int64_t rank);
// Returns 0, 2, ..., rank - 1, 1, which is the order of an NCHW array's axes in an NHWC layout.
Axes channels_last(int64_t rank);
// Returns the order that transposes each matrix of a batch.
Axes last_two_swapped(int64_t rank);

// Returns dense strides under which order.front() varies slowest and order.back() fastest.
Strides dense_strides(const Shape& shape, const Axes& order);
Strides c_strides(const Shape& shape);
Strides f_strides(const Shape& shape);

// Returns the axes from slowest to fastest in memory. Axes of size 1 or stride 0 say nothing, and are not moved.
Axes memory_order(const Shape& shape, const Strides& strides);

// An array is dense if its elements fill one block of memory, in any order of the axes.
bool is_dense(const Shape& shape, const Strides& strides);
bool is_c_contiguous(const Shape& shape, const Strides& strides);

// Returns false only if no two indices can share an element.
bool may_overlap_itself(const Shape& shape, const Strides& strides);

// An Extent runs from the lowest element to one past the highest, in offsets from the first element. Both ends are 0
// for an empty array.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};
Extent extent_of(const Shape& shape, const Strides& strides);

// Returns the strides that show the same elements, in C order, under another shape, or nothing if that needs a copy.
std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& target);

// Returns the strides that broadcast `shape` to `target` by NumPy's rule. The shapes must be compatible.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

template <typename List>
List permuted(const List& list, const Axes& order) {
  List result;
  for (int64_t axis : order) result.push_back(list[axis]);
  return result;
}

}  // namespace ndg::core

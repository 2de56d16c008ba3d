#include "libnd4j/array/shape.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

// This limit leaves room for the widest element, so that byte offsets fit in 64 bits too.
constexpr int64_t kMaxElements = int64_t{1} << 56;

bool is_empty(const Shape& shape) { return std::ranges::find(shape, 0) != shape.end(); }

bool is_dense_in(const Shape& shape, const Strides& strides, const Axes& order) {
  if (is_empty(shape)) return true;
  int64_t expected = 1;
  for (int64_t axis : order | std::views::reverse) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} x {} overflows 64 bits", a, b);
  return product;
}

int64_t element_count(const Shape& shape) {
  require(shape.size() <= kMaxRank, "expected a rank of at most {}, got {}", kMaxRank, shape.size());
  // Zeros are left out of the limit, since the strides of an empty array multiply its other sizes.
  int64_t count = 1;
  for (int64_t size : shape) {
    require(size >= 0, "expected sizes of 0 or more, got the shape {}", shape);
    const bool overflows = __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
    require(!overflows && count <= kMaxElements, "the shape {} has more than 2^56 elements", shape);
  }
  return is_empty(shape) ? 0 : count;
}

Axes all_axes(int64_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes last_two_swapped(int64_t rank) {
  Axes order = all_axes(rank);
  std::swap(order.at(rank - 1), order.at(rank - 2));
  return order;
}

Axes channels_last(int64_t rank) {
  Axes order = all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Strides dense_strides(const Shape& shape, const Axes& order) {
  element_count(shape);
  Strides strides(shape.size());
  int64_t stride = 1;
  for (int64_t axis : order | std::views::reverse) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Strides c_strides(const Shape& shape) { return dense_strides(shape, all_axes(std::ssize(shape))); }

Strides f_strides(const Shape& shape) {
  Axes order = all_axes(std::ssize(shape));
  std::ranges::reverse(order);
  return dense_strides(shape, order);
}

Axes memory_order(const Shape& shape, const Strides& strides) {
  Axes order = all_axes(std::ssize(shape));
  Axes sortable;
  for (int64_t axis : order) {
    if (shape[axis] > 1 && strides[axis] != 0) sortable.push_back(axis);
  }
  Axes sorted = sortable;
  std::ranges::sort(sorted, {}, [&](int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); });
  for (size_t i = 0; i < sortable.size(); ++i) order[sortable[i]] = sorted[i];
  return order;
}

bool is_dense(const Shape& shape, const Strides& strides) {
  return is_dense_in(shape, strides, memory_order(shape, strides));
}

bool is_c_contiguous(const Shape& shape, const Strides& strides) {
  return is_dense_in(shape, strides, all_axes(std::ssize(shape)));
}

bool may_overlap_itself(const Shape& shape, const Strides& strides) {
  if (is_empty(shape)) return false;
  const Axes order = memory_order(shape, strides);
  int64_t covered = 1;
  for (int64_t axis : order | std::views::reverse) {
    if (shape[axis] == 1) continue;
    if (std::abs(strides[axis]) < covered) return true;
    covered += std::abs(strides[axis]) * (shape[axis] - 1);
  }
  return false;
}

Extent extent_of(const Shape& shape, const Strides& strides) {
  if (is_empty(shape)) return {};
  Extent extent{.begin = 0, .end = 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t reach = checked_multiply(strides[axis], shape[axis] - 1);
    int64_t& side = reach < 0 ? extent.begin : extent.end;
    side = checked_add(side, reach);
  }
  require(extent.begin >= -kMaxElements && extent.end <= kMaxElements, "the strides {} reach past 2^56 elements",
          strides);
  return extent;
}

std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result = c_strides(target);
  if (is_empty(shape)) return result;
  // From the fastest axis up, each target axis takes its elements from a run of evenly spaced source elements.
  int64_t source_axis = std::ssize(shape);
  int64_t run_length = 1;
  int64_t run_stride = 1;
  for (int64_t axis = std::ssize(target) - 1; axis >= 0; --axis) {
    while (run_length % target[axis] != 0) {
      --source_axis;
      if (shape[source_axis] == 1) continue;
      if (run_length == 1) run_stride = strides[source_axis];
      if (strides[source_axis] != run_stride * run_length) return std::nullopt;
      run_length *= shape[source_axis];
    }
    result[axis] = run_stride;
    run_stride *= target[axis];
    run_length /= target[axis];
  }
  return result;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size(), 0);
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result[added + axis] = strides[axis];
  }
  return result;
}

}  // namespace ndg::core

#pragma once

#include <algorithm>
#include <limits>

#include "ir/call.h"
#include "libnd4j/error.h"

namespace ndg::core {

// Returns the axes that the attribute "axes" names. An unset attribute or ND4J's mark means all of them, and an empty
// list means none.
inline AxisSet chosen_axes(const Attributes& attributes, int64_t rank) {
  const Axes all_mark = {std::numeric_limits<int32_t>::max()};
  const bool means_all = !attributes.has("axes") || attributes.integers("axes") == all_mark;
  return checked_axes(means_all ? all_axes(rank) : attributes.integers("axes"), rank);
}

// Returns the order that undoes a permutation of axes, none of which counts from the end.
inline Axes inverse_order(const Axes& order) {
  Axes inverse(order.size());
  for (int64_t position = 0; const int64_t axis : order) inverse[axis] = position++;
  return inverse;
}

inline Dims with_ones_at(Dims shape, AxisSet axes) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) shape[axis] = 1;
  }
  return shape;
}

// Each piece is a value of the graph, so their number has a limit.
inline int64_t checked_piece_count(int64_t count) {
  constexpr int64_t kMaxPieces = 1 << 16;
  require(count >= 0 && count <= kMaxPieces, "expected at most {} pieces, got {}", kMaxPieces, count);
  return count;
}

// Returns one value for each spatial axis. A single value serves for all.
inline Dims per_axis(const Call& call, const char* name, size_t axes, int64_t lowest) {
  Dims values = call.sizes(name);
  if (values.size() == 1) values.assign(axes, Dim(values[0]));
  require(values.size() == axes && std::ranges::all_of(values, [&](const Dim& value) { return value >= lowest; }),
          "attribute '{}': expected {} values of {} or more, got {}", name, axes, lowest, call.sizes(name));
  return values;
}

}  // namespace ndg::core

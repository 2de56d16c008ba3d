#pragma once

#include <algorithm>
#include <limits>

#include "ir/call.h"
#include "libnd4j/error.h"

namespace ndg::core {

// The axes that the attribute "axes" names. If it is unset or ND4J's mark for it, that is all of them; an empty list
// is none.
inline AxisSet chosen_axes(const Attributes& attributes, int64_t rank) {
  const Axes all_mark = {std::numeric_limits<int32_t>::max()};
  const bool means_all = !attributes.has("axes") || attributes.integers("axes") == all_mark;
  return checked_axes(means_all ? all_axes(rank) : attributes.integers("axes"), rank);
}

// One value for each spatial axis. A single value serves for all.
inline Dims per_axis(const Call& call, const char* name, size_t axes, int64_t lowest) {
  Dims values = call.sizes(name);
  if (values.size() == 1) values.assign(axes, Dim(values[0]));
  require(values.size() == axes && std::ranges::all_of(values, [&](const Dim& value) { return value >= lowest; }),
          "attribute '{}': expected {} values of {} or more, got {}", name, axes, lowest, call.sizes(name));
  return values;
}

}  // namespace ndg::core

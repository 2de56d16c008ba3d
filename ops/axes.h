#pragma once

#include <limits>

#include "ir/call.h"

namespace ndg::core {

// The axes that the attribute "axes" names. If it is unset or ND4J's mark for it, that is all of them; an empty list
// is none.
inline AxisSet chosen_axes(const Call& call, int64_t rank) {
  const Axes all_mark = {std::numeric_limits<int32_t>::max()};
  const bool means_all = !call.has("axes") || call.integers("axes") == all_mark;
  return checked_axes(means_all ? all_axes(rank) : call.integers("axes"), rank);
}

}  // namespace ndg::core

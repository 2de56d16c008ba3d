// A step knows its operands' layouts when it is planned, and their addresses when it runs.
#pragma once

#include "graph/compiler/plan/planner.h"
#include "loops/loops.h"

namespace ndg::core {

using Views = SmallVector<View, 4>;

inline Views layouts(const Values& arrays) {
  Views views;
  for (const Value& array : arrays) views.push_back(layout_of(array));
  return views;
}

// It gives the addresses that are left.
template <typename List>
std::byte* const* place(List& views, std::byte* const* addresses) {
  for (View& view : views) view.data = *addresses++;
  return addresses;
}

inline Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Launch launch_over(Device device, const Shape& shape, const Views& read, const Views& written) {
  return {device, shape, {read.data(), read.size()}, {written.data(), written.size()}};
}

}  // namespace ndg::core

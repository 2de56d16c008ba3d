// What the layers of both devices need of their nodes.
#pragma once

#include "graph/compiler/plan/planner.h"
#include "helpers/problems.h"

namespace ndg::core {

// False if the node's op is not in the list.
inline bool plan_listed(Planner& planner, std::initializer_list<std::pair<const OpDecl*, void (*)(Planner&)>> plans) {
  const auto* found = std::ranges::find(plans, planner.node().op, [](const auto& each) { return each.first; });
  if (found != plans.end()) found->second(planner);
  return found != plans.end();
}

// The matrices of all the leading axes as one.
inline NDArray as_rows(Planner& planner, const NDArray& array) {
  const Shape shape = {array.count() / array.shape().back(), array.shape().back()};
  const std::optional<Strides> strides = reshaped_strides(array.shape(), array.strides(), shape);
  return strides ? array.view(shape, *strides) : planner.in_order(array).view(shape, c_strides(shape));
}

inline helpers::Window window_of(const Attributes& attributes, const Shape& size) {
  const auto per_axis = [&](const char* name) {
    const Shape values = attributes.integers(name);
    return values.size() == size.size() ? values : Shape(size.size(), values[0]);
  };
  return {size, per_axis("strides"), per_axis("dilations"), per_axis("pads_before"), per_axis("pads_after")};
}

inline Shape spatial_sizes(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

inline Shape result_shape(const helpers::Window& window, Shape shape, int64_t channels) {
  shape[1] = channels;
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t padded = shape[axis + 2] + window.pads_before[axis] + window.pads_after[axis];
    shape[axis + 2] = (padded - window.span(axis)) / window.strides[axis] + 1;
  }
  return shape;
}

// The heads lie side by side in attention's result, as the next product will want them.
inline Axes heads_side_by_side(size_t rank) {
  Axes order = all_axes(static_cast<int64_t>(rank));
  if (rank >= 3) std::swap(order[rank - 2], order[rank - 3]);
  return order;
}

}  // namespace ndg::core

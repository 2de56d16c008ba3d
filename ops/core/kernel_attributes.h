// Reads the attributes of the core's views and kernel ops in the forms that arrays and helpers/ take them.
#pragma once

#include "helpers/problems.h"
#include "ir/op_decl.h"
#include "ops/axes.h"
#include "ops/core/handles.h"

namespace ndg::core {

// Returns permute's order of axes, none of which counts from the end. With no axes given, it reverses them.
inline Axes permutation_of(const Attributes& attributes, int64_t rank) {
  Axes order = all_axes(rank);
  std::ranges::reverse(order);
  if (attributes.has("axes")) order = attributes.integers("axes");
  require(std::ssize(order) == rank && std::cmp_equal(checked_axes(order, rank).count(), rank),
          "axes: expected each of the {} axes once, got {}", rank, order);
  for (int64_t& axis : order) axis = checked_axis(axis, rank);
  return order;
}

inline Shape spatial_sizes(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

// The op's shape function has checked these attributes. A single value serves for every spatial axis.
inline helpers::Window window_of(const Attributes& attributes, const Shape& size) {
  const auto per_axis = [&](const char* name) {
    const Shape values = attributes.integers(name);
    return values.size() == size.size() ? values : Shape(size.size(), values[0]);
  };
  return {size, per_axis("strides"), per_axis("dilations"), per_axis("pads_before"), per_axis("pads_after")};
}

// The second input holds the weights.
inline helpers::Window conv_window(const Call& call) {
  return window_of(call, spatial_sizes(to_shape(call.input(1).shape)));
}

inline helpers::Window pool_window(const Call& call) {
  Shape size = call.integers("window");
  size.resize(call.input(0).rank() - 2, Shape::value_type(size[0]));
  return window_of(call, size);
}

inline helpers::PoolKind pool_kind(const Call& call) {
  if (call.op().handle == ops::max_pool) return helpers::PoolKind::Max;
  return call.flag("count_padding") ? helpers::PoolKind::AverageWithPadding : helpers::PoolKind::Average;
}

inline helpers::Combine combine_of(const Call& call) {
  return static_cast<helpers::Combine>(call.choice("combine", {"replace", "add", "multiply", "max", "min"}));
}

}  // namespace ndg::core

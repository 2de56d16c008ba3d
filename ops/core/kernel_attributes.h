// Reads the attributes of the core's kernel ops in the forms that helpers/ takes them.
#pragma once

#include "helpers/problems.h"
#include "ir/op_decl.h"
#include "ops/core/handles.h"

namespace ndg::core {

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

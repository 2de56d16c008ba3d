// These make and move the arrays that a trainer keeps. An update writes to no array that has another holder, so an
// array that is on the right device already is shared and not copied.
#pragma once

#include "graph/eager/dispatch.h"
#include "ops/registry.h"

namespace ndg::core {

// Runs an op that has no inputs.
inline NDArray generated(const OpDecl& op, const NamedAttributes& attributes, Device device) {
  return run_op(op, {}, Attributes(op.attribute_specs, attributes), {device}).front().dense();
}

inline NDArray number_on(Device device, double value, DType dtype) {
  return generated(declaration_of(ops::fill), {{"shape", Shape()}, {"value", value}, {"dtype", dtype}}, device);
}

inline NDArray moved_to(const NDArray& array, Device device) {
  return array.home() == device ? array : copy_of(array, array.dtype(), device);
}

// The result is C-contiguous.
inline NDArray on_device(const NDArray& array, Device device) { return in_c_order(moved_to(array, device)); }

// The result may be written in place.
inline Value unshared(const Value& value, Device device) {
  const NDArray& array = value.dense();
  const bool is_own = array.buffer().use_count() == 1 && is_c_contiguous(array.shape(), array.strides());
  return is_own ? value : copy_of(value, array.dtype(), device);
}

}  // namespace ndg::core

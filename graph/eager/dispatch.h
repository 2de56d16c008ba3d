// Eager dispatch runs one op on arrays. It picks the device, makes the outputs, brings the arrays there and deals with
// overlap, so that no op has to.
#pragma once

#include <optional>
#include <span>

#include "ir/op_decl.h"

namespace ndg::core {

struct RunOptions {
  std::optional<Device> device{};  // By default it is the home of the first operand off the host, if any.
  bool optimize = true;
};

// Results are written into `supplied`, if it is not empty. Those may have any strides, and may overlap the inputs.
Values run_op(const OpDecl& op, const Values& inputs, Attributes attributes, const RunOptions& options,
              const Values& supplied = {});

// Does the same for the arguments as a caller gave them. Errors name the op.
Values run_bound(const OpDecl& op, Binding binding, const Values& given, const RunOptions& options,
                 const Values& supplied = {});

Values run_loop(const Loop& loop, const Values& inputs, const RunOptions& options, const Values& supplied = {});

// Returns the memory order of the inputs that span a whole loop, if they agree, and else nothing.
Axes common_order(const Values& inputs, const Shape& shape);
// Puts back, with size 1, the axes that a row's value lacks.
void restore_reduced_axes(View& view, AxisSet reduced, int rank);

// Returns a fresh copy in C order, whose home is `device`.
NDArray copy_of(const NDArray& array, DType dtype, Device device);
// Does the same for an array or a sparse matrix, which stays one.
Value copy_of(const Value& value, DType dtype, Device device);
// Returns the array itself if it is C-contiguous, and else a copy that is.
NDArray in_c_order(const NDArray& array);
// The two must not overlap.
void assign(const NDArray& from, const NDArray& to, Device device);

}  // namespace ndg::core

// What composites are written with: calls to other ops by name, and shorthands for the common ones.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

Vars invoke_all(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});
// The op must have one result, and its first input must be present.
Var invoke(std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});

// An internal op has no name to call it by.
Var invoke(ops::Handle op, const Vars& inputs, const NamedAttributes& attributes = {});
Vars invoke_all(Builder& builder, ops::Handle op, const Vars& inputs, const NamedAttributes& attributes = {});

Var operator+(const Var& a, const Var& b);
Var operator-(const Var& a, const Var& b);
Var operator*(const Var& a, const Var& b);
Var operator/(const Var& a, const Var& b);
Var operator+(const Var& x, Scalar number);
Var operator*(const Var& x, Scalar number);
Var operator-(Scalar number, const Var& x);
Var select(const Var& condition, const Var& if_true, const Var& if_false);

Var full(Builder& builder, const Type& type, Scalar value);
// Returns one number, of the dtype of `like`.
Var number_like(const Var& like, Scalar value);
Var zeros_like(const Var& x);
Var numbers(Builder& builder, const std::vector<double>& values, DType dtype);
Var integer_list(Builder& builder, const Dims& values, DType dtype = DType::Int64);
// Returns a size as an int64 of rank 0.
Var size_value(Builder& builder, const Dim& size);
// Returns 0, 1, ..., count - 1, as int64.
Var count_to(Builder& builder, const Dim& count);

// These three give `x` itself if they would change nothing.
Var cast(const Var& x, DType dtype);
Var reshape(const Var& x, const Dims& shape);
Var broadcast_to(const Var& x, const Dims& shape);

Var flat(const Var& x);
Var with_axis_split(const Var& x, int64_t axis, const Dims& sizes);
// The result has the axes that are not chosen, and then one axis that merges all those that are.
Var with_axes_last(const Var& x, AxisSet chosen);
Var flipped(const Var& x, int64_t axis);
Var permute(const Var& x, const Axes& order);
Var move_axis(const Var& x, int64_t from, int64_t to);
// Exchanges the last two axes.
Var transpose_matrices(const Var& x);
Var narrow(const Var& x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1);
// Returns Python's x[begin:end:step] along an axis.
Var slice_as_python(const Var& x, int64_t axis, std::optional<Dim> begin, std::optional<Dim> end, int64_t step);
// Returns element `index` along `axis`, which is dropped.
Var pick(const Var& x, int64_t axis, const Dim& index);
Var expand(const Var& x, int64_t axis);
// Returns a vector, shaped to broadcast along one axis of an array of this rank.
Var along_axis(const Var& vector, int64_t axis, int64_t rank);

Var concat(const Vars& parts, int64_t axis);
Var take(const Var& x, const Var& indices, int64_t axis);
Var put(const Var& x, const Var& indices, const Var& updates, const char* combine, int64_t axis = 0);
// Adds copies of a value, or else zeros, before and after one axis. A negative count cuts elements off.
Var pad_axis(const Var& x, int64_t axis, const Dim& before, const Dim& after, const Var& value = {});

Var sum_all(const Var& x);
Var reduce(std::string_view op, const Var& x, const Axes& axes, bool keep_dims = false);
Var matmul(const Var& a, const Var& b);

// Returns one more than the largest index, and at least 0.
Var count_spanned_by(const Var& indices);
// Returns the positions, in C order, of the first `count` elements that are not zero. If there are too few, the other
// positions are past the end.
Var true_indices(const Var& mask, const Dim& count);
// Returns x, once every element of the condition has been found true. If one is not, the run fails with the message.
Var only_if(const Var& x, const Var& condition, const std::string& message);

const OpDecl* unlisted_expression(const char* name, ExpressionBody body);

// Calls an expression that is written in place, and so is in no registry. `write` takes the Terms and captures nothing.
// The result is a Var for an Expr, and Vars for Exprs.
template <typename Write>
auto compute(const char* name, const Vars& inputs, Write /*write*/) {
  static const OpDecl* const op = unlisted_expression(name, {[](Terms& x, const Call&) { return Exprs{Write()(x)}; }});
  Vars results = inputs.front().builder().call(*op, inputs, {});
  if constexpr (std::is_same_v<std::invoke_result_t<Write, Terms&>, Expr>)
    return Var(std::move(results.front()));
  else
    return results;
}

}  // namespace ndg::core

// What composites are written with: calls to other ops by name, and shorthands for the common ones.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

Vars invoke_all(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});
// For an op of one result, whose first input is present.
Var invoke(std::string_view op, const Vars& inputs, const NamedAttributes& attributes = {});

Var operator+(const Var& a, const Var& b);
Var operator-(const Var& a, const Var& b);
Var operator*(const Var& a, const Var& b);
Var operator/(const Var& a, const Var& b);
Var operator+(const Var& x, Scalar number);
Var operator*(const Var& x, Scalar number);
Var operator-(Scalar number, const Var& x);
Var select(const Var& condition, const Var& if_true, const Var& if_false);

Var full(Builder& builder, const Type& type, Scalar value);
// One number, of the dtype of `like`.
Var number_like(const Var& like, Scalar value);
// A size as an int64 of rank 0.
Var size_value(Builder& builder, const Dim& size);
// 0, 1, ..., count - 1, as int64.
Var count_to(Builder& builder, const Dim& count);

// These three give `x` itself if they would change nothing.
Var cast(const Var& x, DType dtype);
Var reshape(const Var& x, const Dims& shape);
Var broadcast_to(const Var& x, const Dims& shape);

Var permute(const Var& x, const Axes& order);
Var move_axis(const Var& x, int64_t from, int64_t to);
// Exchanges the last two axes.
Var transpose_matrices(const Var& x);
Var narrow(const Var& x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1);
// Python's x[begin:end:step] along an axis.
Var slice_as_python(const Var& x, int64_t axis, std::optional<Dim> begin, std::optional<Dim> end, int64_t step);
// Element `index` along `axis`, which is dropped.
Var pick(const Var& x, int64_t axis, const Dim& index);
Var expand(const Var& x, int64_t axis);
// A vector, shaped to broadcast along one axis of an array of this rank.
Var along_axis(const Var& vector, int64_t axis, int64_t rank);

Var concat(const Vars& parts, int64_t axis);
Var take(const Var& x, const Var& indices, int64_t axis);
// Copies of a value, or else zeros, before and after one axis. A negative count cuts elements off.
Var pad_axis(const Var& x, int64_t axis, const Dim& before, const Dim& after, const Var& value = {});

Var sum_all(const Var& x);
Var matmul(const Var& a, const Var& b);

}  // namespace ndg::core

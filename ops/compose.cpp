#include "ops/compose.h"

namespace ndg::core {

namespace {

Vars call_op(Builder& builder, const OpDecl& op, std::string_view name, const Vars& inputs,
             const NamedAttributes& attributes) {
  return with_context([&] { return name; },
                      [&] { return builder.call(op, inputs, Attributes(op.attribute_specs, attributes)); });
}

}  // namespace

Vars invoke_all(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes) {
  return call_op(builder, Registry::get().at(op), op, inputs, attributes);
}

Vars invoke_all(Builder& builder, ops::Handle op, const Vars& inputs, const NamedAttributes& attributes) {
  return call_op(builder, declaration_of(op), declaration_of(op).name, inputs, attributes);
}

Var invoke(ops::Handle op, const Vars& inputs, const NamedAttributes& attributes) {
  return invoke_all(inputs.front().builder(), op, inputs, attributes).front();
}

Var invoke(std::string_view op, const Vars& inputs, const NamedAttributes& attributes) {
  return invoke_all(inputs.front().builder(), op, inputs, attributes).front();
}

Var operator+(const Var& a, const Var& b) { return invoke("add", {a, b}); }
Var operator-(const Var& a, const Var& b) { return invoke("subtract", {a, b}); }
Var operator*(const Var& a, const Var& b) { return invoke("multiply", {a, b}); }
Var operator/(const Var& a, const Var& b) { return invoke("divide", {a, b}); }
Var operator+(const Var& x, Scalar number) { return invoke("add_scalar", {x}, {{"scalar", number}}); }
Var operator*(const Var& x, Scalar number) { return invoke("mul_scalar", {x}, {{"scalar", number}}); }
Var operator-(Scalar number, const Var& x) { return invoke("rsub_scalar", {x}, {{"scalar", number}}); }

Var select(const Var& condition, const Var& if_true, const Var& if_false) {
  return invoke("where_broadcast", {condition, if_true, if_false});
}

Var full(Builder& builder, const Type& type, Scalar value) {
  return invoke_all(builder, "fill", {}, {{"shape", type.shape}, {"value", value}, {"dtype", type.dtype}}).front();
}

Var number_like(const Var& like, Scalar value) { return full(like.builder(), {like.dtype(), {}}, value); }

Var zeros_like(const Var& x) { return full(x.builder(), x.type(), 0); }

Var numbers(Builder& builder, const std::vector<double>& values, DType dtype) {
  return builder.constant(array_of_scalars({values.begin(), values.end()}, dtype, {std::ssize(values)}));
}

Var integer_list(Builder& builder, const Dims& values, DType dtype) {
  return invoke_all(builder, "integer_list", {}, {{"values", values}, {"dtype", dtype}}).front();
}

Var size_value(Builder& builder, const Dim& size) { return reshape(integer_list(builder, {size}), {}); }

Var count_to(Builder& builder, const Dim& count) { return invoke_all(builder, "iota", {}, {{"count", count}}).front(); }

Var cast(const Var& x, DType dtype) { return x.dtype() == dtype ? x : invoke("cast", {x}, {{"dtype", dtype}}); }

Var reshape(const Var& x, const Dims& shape) {
  return always_equal(x.shape(), shape) ? x : invoke("reshape", {x}, {{"shape", shape}});
}

Var broadcast_to(const Var& x, const Dims& shape) {
  return always_equal(x.shape(), shape) ? x : invoke("broadcast_to", {x}, {{"shape", shape}});
}

Var flat(const Var& x) { return reshape(x, {product(x.shape())}); }

Var with_axis_split(const Var& x, int64_t axis, const Dims& sizes) {
  return reshape(x, joined(joined(slice(x.shape(), 0, axis), sizes), slice(x.shape(), axis + 1, x.rank())));
}

Var with_axes_last(const Var& x, AxisSet chosen) {
  Axes order = all_axes(x.rank());
  const int64_t others =
      std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return !chosen[axis]; }) - order.begin();
  const Dims shape = permuted(x.shape(), order);
  return reshape(permute(x, order), joined(slice(shape, 0, others), {product(slice(shape, others, x.rank()))}));
}

Var flipped(const Var& x, int64_t axis) { return invoke("reverse", {x}, {{"axes", axis}}); }
Var permute(const Var& x, const Axes& order) { return invoke("permute", {x}, {{"axes", order}}); }

Var move_axis(const Var& x, int64_t from, int64_t to) {
  Axes order = all_axes(x.rank());
  from = checked_axis(from, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + checked_axis(to, x.rank()), from);
  return permute(x, order);
}

Var transpose_matrices(const Var& x) {
  require(x.rank() >= 2, "expected matrices, got {}", x.type());
  return permute(x, last_two_swapped(x.rank()));
}

Var narrow(const Var& x, int64_t axis, const Dim& start, const Dim& count, int64_t step) {
  return invoke("narrow", {x}, {{"axis", axis}, {"start", start}, {"count", count}, {"step", step}});
}

Var slice_as_python(const Var& x, int64_t axis, std::optional<Dim> begin, std::optional<Dim> end, int64_t step) {
  require(step != 0, "a slice's step may not be 0");
  const Dim size = x.size(axis);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = size + lowest;
  const auto clamped = [&](const Dim& index) { return min(max(index < 0 ? index + size : index, lowest), highest); };
  const Dim first = begin ? clamped(*begin) : step > 0 ? lowest : highest;
  const Dim stop = end ? clamped(*end) : step > 0 ? highest : lowest;
  const Dim distance = step > 0 ? stop - first : first - stop;
  return narrow(x, axis, first, max((distance - 1) / (step > 0 ? step : Dim(0) - step) + 1, 0), step);
}

Var pick(const Var& x, int64_t axis, const Dim& index) {
  return invoke("squeeze", {narrow(x, axis, index, 1)}, {{"axes", axis}});
}

Var expand(const Var& x, int64_t axis) { return invoke("expand_dims", {x}, {{"axis", axis}}); }

Var along_axis(const Var& vector, int64_t axis, int64_t rank) {
  Dims shape(rank - axis, 1);
  shape.front() = product(vector.shape());
  return reshape(vector, shape);
}

Var concat(const Vars& parts, int64_t axis) { return invoke("concat", parts, {{"axis", axis}}); }
Var take(const Var& x, const Var& indices, int64_t axis) { return invoke("take", {x, indices}, {{"axis", axis}}); }

Var put(const Var& x, const Var& indices, const Var& updates, const char* combine, int64_t axis) {
  return invoke("put", {x, indices, updates}, {{"combine", combine}, {"axis", axis}});
}

Var pad_axis(const Var& x, int64_t axis, const Dim& before, const Dim& after, const Var& value) {
  const auto margin = [&](const Dim& count) {
    Dims shape = x.shape();
    shape[axis] = count;
    return broadcast_to(value ? value : number_like(x, 0), shape);
  };
  Vars parts = {x};
  if (!max(before, 0).is(0)) parts.insert(parts.begin(), margin(max(before, 0)));
  if (!max(after, 0).is(0)) parts.push_back(margin(max(after, 0)));
  Var grown = parts.size() > 1 ? concat(parts, axis) : x;
  if (min(before, 0).is(0) && min(after, 0).is(0)) return grown;
  return narrow(grown, axis, max(0 - before, 0), x.size(axis) + before + after);
}

Var sum_all(const Var& x) { return invoke("reduce_sum", {x}); }

Var reduce(std::string_view op, const Var& x, const Axes& axes, bool keep_dims) {
  return invoke(op, {x}, {{"axes", axes}, {"keep_dims", keep_dims}});
}

Var matmul(const Var& a, const Var& b) { return invoke("matrix_product", {a, b}); }

Var count_spanned_by(const Var& indices) {
  return compute("span", {indices}, [](Terms& x) {
    x.reduce_over(checked_axes(all_axes(x.rank()), x.rank()), false);
    return clamp(row_max(cast(x[0], DType::Int64)), -1, std::numeric_limits<int64_t>::max() - 1) + 1;
  });
}

// The k-th true element is where the running count of them first passes k.
Var true_indices(const Var& mask, const Dim& count) {
  const Var counts = invoke("running_sum", {cast(flat(mask), DType::Bool)});
  return invoke("searchsorted", {counts, count_to(mask.builder(), count)});
}

Var only_if(const Var& x, const Var& condition, const std::string& message) {
  return invoke("after", {x, invoke("Assert", {invoke("all", {condition})}, {{"message", message}})});
}

const OpDecl* unlisted_expression(const char* name, ExpressionBody body) {
  auto* op = new OpDecl{.name = name, .doc = {}, .input_specs = {variadic("x")}, .body = std::move(body)};
  return &op->not_in_nd4j();
}

}  // namespace ndg::core

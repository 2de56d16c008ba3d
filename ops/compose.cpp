#include "ops/compose.h"

namespace ndg::core {

Vars invoke_all(Builder& builder, std::string_view op, const Vars& inputs, const NamedAttributes& attributes) {
  const OpDecl& declaration = Registry::get().at(op);
  return with_context(
      [&] { return op; },
      [&] { return builder.call(declaration, inputs, Attributes(declaration.attribute_specs, attributes)); });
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

Var count_to(Builder& builder, const Dim& count) { return invoke_all(builder, "iota", {}, {{"count", count}}).front(); }

Var cast(const Var& x, DType dtype) { return x.dtype() == dtype ? x : invoke("cast", {x}, {{"dtype", dtype}}); }

Var reshape(const Var& x, const Dims& shape) {
  return x.shape() == shape ? x : invoke("reshape", {x}, {{"shape", shape}});
}

Var broadcast_to(const Var& x, const Dims& shape) {
  return x.shape() == shape ? x : invoke("broadcast_to", {x}, {{"shape", shape}});
}

Var permute(const Var& x, const Axes& order) { return invoke("permute", {x}, {{"axes", order}}); }

Var transpose_matrices(const Var& x) {
  Axes order = all_axes(x.rank());
  std::swap(order.at(order.size() - 1), order.at(order.size() - 2));
  return permute(x, order);
}

Var narrow(const Var& x, int64_t axis, const Dim& start, const Dim& count, int64_t step) {
  return invoke("narrow", {x}, {{"axis", axis}, {"start", start}, {"count", count}, {"step", step}});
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

Var sum_all(const Var& x) { return invoke("reduce_sum", {x}); }
Var matmul(const Var& a, const Var& b) { return invoke("matrix_product", {a, b}); }

}  // namespace ndg::core

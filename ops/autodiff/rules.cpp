#include "ops/autodiff/rules.h"

#include "ops/autodiff/derived_ops.h"
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::rules {
namespace {

int64_t axis_of(const Backward& at) { return checked_axis(at.call.integer("axis"), at.x[0].rank()); }

Var added_into_zeros(const Backward& at, const Var& indices) {
  return invoke("put", {zeros_like(at.x[0]), indices, at.dy[0]}, {{"axis", axis_of(at)}, {"combine", "add"}});
}

Var shared_by_extremes(const Backward& at, size_t input) {
  const auto at_updates = [&](const Var& x) { return core::take(x, at.x[1], axis_of(at)); };
  const auto is_equal = [&](const Var& a, const Var& b) { return cast(invoke("equals", {a, b}), at.y[0].dtype()); };
  const Var stays = is_equal(at.x[0], at.y[0]);
  const Var wins = is_equal(at.x[2], at_updates(at.y[0]));
  const Var share = at.dy[0] / invoke("put", {stays, at.x[1], wins}, {{"axis", axis_of(at)}, {"combine", "add"}});
  return input == 0 ? share * stays : at_updates(share) * wins;
}

// An update's slope is the product of the element and its other updates, which may not be found by dividing by 0.
Var through_products(const Backward& at, size_t input) {
  const int64_t axis = axis_of(at);
  const Var ones = full(at.x[0].builder(), at.x[0].type(), 1);
  if (input == 0) return at.dy[0] * core::put(ones, at.x[1], at.x[2], "multiply", axis);
  const Var is_zero = cast(invoke("boolean_not", {at.x[2]}), DType::Int64);
  const Var factors = select(is_zero, number_like(at.x[2], 1), at.x[2]);
  const Var zeros = core::put(cast(zeros_like(ones), DType::Int64), at.x[1], is_zero, "add", axis);
  const Var products = at.dy[0] * core::put(at.x[0], at.x[1], factors, "multiply", axis);
  return select(core::take(zeros, at.x[1], axis) - is_zero, number_like(products, 0),
                core::take(products, at.x[1], axis) / factors);
}

}  // namespace

Var unchanged(const Backward& at, size_t /*input*/) { return at.dy[0]; }
Var reshape(const Backward& at, size_t /*input*/) { return core::reshape(at.dy[0], at.x[0].shape()); }

Var permute(const Backward& at, size_t /*input*/) {
  return core::permute(at.dy[0], inverse_order(permutation_of(at.call, at.x[0].rank())));
}

Var narrow(const Backward& at, size_t /*input*/) {
  const int64_t axis = axis_of(at);
  const int64_t step = at.call.integer("step");
  const Dim& start = at.call.size("start");
  const Dim& count = at.call.size("count");
  if (count == 0) return {};
  if (step != 1 && step != -1) {
    Builder& builder = at.x[0].builder();
    return added_into_zeros(at, count_to(builder, count) * step + size_value(builder, start));
  }
  const Dim before = step == 1 ? start : start - count + 1;
  return pad_axis(step == 1 ? at.dy[0] : flipped(at.dy[0], axis), axis, before, at.x[0].size(axis) - before - count);
}

Vars concat(const Backward& at) {
  const int64_t axis = checked_axis(at.call.integer("axis"), at.y[0].rank());
  Vars gradients;
  Dim start = 0;
  for (const Var& part : at.x) {
    Var& gradient = gradients.emplace_back();
    if (product(part.shape()) == 0) continue;
    const Dim size = part.rank() > 0 ? part.size(axis) : 1;
    gradient = core::narrow(at.dy[0], axis, start, size);
    start = start + size;
  }
  return gradients;
}

Var take(const Backward& at, size_t /*input*/) { return added_into_zeros(at, at.x[1]); }

Var put(const Backward& at, size_t input) {
  const int64_t axis = axis_of(at);
  const Var& indices = at.x[1];
  const std::string& combine = at.call.text("combine");
  if (combine == "add") return input == 0 ? at.dy[0] : core::take(at.dy[0], indices, axis);
  if (combine == "max" || combine == "min") return shared_by_extremes(at, input);
  if (combine == "multiply") return through_products(at, input);
  if (input == 0) return invoke("put", {at.dy[0], indices, zeros_like(at.x[2])}, {{"axis", axis}});

  // Of the updates of one element, only the last is in the result.
  Builder& builder = indices.builder();
  const Var turns = core::reshape(count_to(builder, product(indices.shape())), indices.shape());
  const Var last = invoke("put", {full(builder, {DType::Int64, {at.x[0].size(axis)}}, 0), indices, turns});
  const Var stays = core::reshape(invoke("equals", {core::take(last, indices, 0), turns}),
                                  joined(indices.shape(), Dims(at.x[0].rank() - axis - 1, 1)));
  return select(stays, core::take(at.dy[0], indices, axis), number_like(at.dy[0], 0));
}

Var running_sum(const Backward& at, size_t /*input*/) {
  const int64_t axis = axis_of(at);
  return flipped(at.x[0].builder().call(at.call.op(), {flipped(at.dy[0], axis)}, at.call).front(), axis);
}

Var matrix_product(const Backward& at, size_t input) {
  const Var& dy = at.dy[0];
  if (input == 0) return matmul(dy, transpose_matrices(at.x[1]));
  // One matrix of weights gets one product, not one for each matrix of the batch.
  const auto as_rows = [&](const Var& x) {
    return at.x[1].rank() > 2 ? x : core::reshape(x, {product(slice(x.shape(), 0, x.rank() - 1)), x.size(-1)});
  };
  return matmul(transpose_matrices(as_rows(at.x[0])), as_rows(dy));
}

Var sigmoid(const Backward& at, size_t /*input*/) { return at.dy[0] * at.y[0] * (1 - at.y[0]); }

Var tanh(const Backward& at, size_t /*input*/) { return at.dy[0] * (1 - invoke("square", at.y)); }

Var softmax(const Backward& at, size_t /*input*/) {
  static const OpDecl* const op = &derived_op(at.call.op(), "from its result", 2, [](OpDecl& derived) {
    derived.name = "softmax'";
    derived.expression([](Terms& x, const Call& call) {
      x.reduce_over(AxisSet().set(checked_axis(call.integer("axis"), std::max<int64_t>(x.rank(), 1))));
      // A row that is all -inf gives NaN, which attention replaces. What is not used must not spoil the gradient.
      const Expr y = select(is_nan(x[0]) & (x[1] == 0), 0, x[0]);
      return y * (x[1] - row_sum(y * x[1]));
    });
  });
  return at.y[0].builder().call(*op, {at.y[0], at.dy[0]}, at.call).front();
}

Var relu(const Backward& at, size_t /*input*/) {
  return select(invoke("greaterthan_scalar", {at.y[0]}, {{"scalar", at.call.get("cutoff")}}), at.dy[0],
                number_like(at.dy[0], 0));
}

Var relu6(const Backward& at, size_t input) {
  return select(invoke("lessthan_scalar", {at.y[0]}, {{"scalar", 6}}), relu(at, input), number_like(at.dy[0], 0));
}

}  // namespace ndg::core::rules

#include "ops/nd4j/nn/batch_statistics.h"

#include "ops/axes.h"
#include "ops/row_mean.h"

namespace ndg::core {
namespace {

// The expressions take as many of these as they need. The gradient that arrives stands in beta's place.
enum Input : uint8_t { X, Mean, InverseDeviation, Gamma, Beta, Arriving = Beta, GammaGradient, BetaGradient };

// Declares an expression that is in no registry, and takes the axes that a batch's statistics are over.
OpDecl* over_batch(const char* name, Exprs (*write)(Terms&, const Call&)) {
  auto* op = new OpDecl{.name = name, .doc = {}, .input_specs = {variadic("x")}, .body = ExpressionBody{write}};
  return &op->attributes({attr::integers("axes")}).not_in_nd4j();
}

Vars call_over(const OpDecl& op, const Vars& inputs, const Axes& axes) {
  return inputs.front().builder().call(op, inputs, Attributes(op.attribute_specs, {{"axes", axes}}));
}

void reduce_over_batch(Terms& x, const Call& call) { x.reduce_over(checked_axes(call.integers("axes"), x.rank())); }

// The square of a narrower float is exact in float64, so one pass loses none of its digits to cancellation.
Exprs mean_and_variance(Terms& x, const Call& call) {
  reduce_over_batch(x, call);
  const Expr wide = cast(x[X], DType::Float64);
  const Expr count = x.number(x.row_length());
  if (x[X].dtype() == DType::Float64) {
    const Expr mean = row_mean(x, wide);
    return {mean, row_sum((wide - mean) * (wide - mean)) / count};
  }
  const Expr share = 1 / x.typed(count, DType::Float64);
  const Expr mean = row_sum(wide) * share;
  const Expr variance = row_sum(wide * wide) * share - mean * mean;
  return {cast(mean, DType::Float32), cast(select(variance < 0, 0, variance), DType::Float32)};
}

Exprs scaled_and_shifted(Terms& x, const Call& /*call*/) {
  return {(x[X] - x[Mean]) * (x[InverseDeviation] * x[Gamma]) + x[Beta]};
}

Exprs gamma_and_beta_gradients(Terms& x, const Call& call) {
  reduce_over_batch(x, call);
  return {row_sum(x[Arriving] * ((x[X] - x[Mean]) * x[InverseDeviation])), row_sum(x[Arriving])};
}

Exprs input_gradient(Terms& x, const Call& call) {
  const AxisSet axes = checked_axes(call.integers("axes"), x.rank());
  Dim count = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) count = axes[axis] ? count * x.shape()[axis] : count;
  const Expr share = 1 / x.typed(x.number(count), x[Mean].dtype());
  const Expr centred = x[Arriving] - x[BetaGradient] * share;
  const Expr slope = x[InverseDeviation] * x[GammaGradient] * share;
  return {(centred - (x[X] - x[Mean]) * slope) * (x[InverseDeviation] * x[Gamma])};
}

// The gradient of x includes what reaches it through the statistics, so those get none.
Vars gradients(const Backward& at) {
  static const OpDecl* const of_factors = over_batch("batch norm's sums", gamma_and_beta_gradients);
  static const OpDecl* const of_input = over_batch("batch norm'", input_gradient);
  const Axes axes = at.call.integers("axes");
  Vars inputs = at.x;
  inputs[Arriving] = at.dy[0];
  const Vars sums = call_over(*of_factors, inputs, axes);
  inputs.insert(inputs.end(), sums.begin(), sums.end());
  return {call_over(*of_input, inputs, axes).front(), Var(), Var(), sums[0], sums[1]};
}

}  // namespace

BatchNormalized normalize_by_batch(const Var& x, const Var& gamma, const Var& beta, const Axes& axes, Scalar epsilon) {
  static const OpDecl* const moments = over_batch("batch moments", mean_and_variance);
  static const OpDecl* const norm = &over_batch("batch norm", scaled_and_shifted)->joint_gradient(gradients);
  const Vars statistics = call_over(*moments, {x}, axes);
  const Var& mean = statistics[0];
  const auto per_channel = [&](const Var& given, double otherwise) {
    return given ? reshape(given, mean.shape()) : number_like(mean, otherwise);
  };
  const Vars inputs = {x, mean, invoke("rsqrt", {statistics[1] + epsilon}), per_channel(gamma, 1),
                       per_channel(beta, 0)};
  return {call_over(*norm, inputs, axes).front(), mean, statistics[1]};
}

}  // namespace ndg::core

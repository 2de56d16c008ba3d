// The linear models, and the steps that every model of ai.onnx.ml ends with.
#include <numbers>

#include "ops/onnx/ml/ml.h"

namespace ndg::core::onnx {
namespace {

// This is Winitzki's approximation of the inverse error function, which ONNX's reference uses too.
Expr probit(Terms& t) {
  constexpr double kShape = 0.147;
  const Expr centred = 2 * t[0] - 1;
  const Expr logarithm = log((1 - centred) * (1 + centred));
  const Expr middle = 2 / (std::numbers::pi * kShape) + logarithm / 2;
  return sign_of(centred) * sqrt(2 * (sqrt(middle * middle - logarithm / kShape) - middle));
}

// A score of 0 means that the class got none, and stays 0.
Var softmax_of_nonzero(const Var& scores) {
  const Var weights = compute("weight", {scores, reduce("reduce_max", scores, {1}, true)},
                              [](Terms& t) { return select(abs(t[0]) > 1e-7, exp(t[0] - t[1]), 0); });
  return invoke("divide_no_nan", {weights, reduce("reduce_sum", weights, {1}, true)});
}

Var linear_scores(const Inputs& x, const Call& call) {
  const Var rows = feature_rows(x, call);
  const Var coefficients = cast(constant_of(x.builder, call, "coefficients"), DType::Float32);
  const Dim columns = call.op().has_attribute("targets")  ? call.size("targets")
                      : length_of(call, "intercepts") > 0 ? Dim(length_of(call, "intercepts"))
                                                          : coefficients.size(0) / max(rows.size(1), 1);
  require(columns > 0 && columns * rows.size(1) == coefficients.size(0),
          "input 'X': {} coefficients for {} scores do not suit {} features", coefficients.size(0), columns,
          rows.size(1));
  const Var scores = matmul(rows, transpose_matrices(reshape(coefficients, {columns, rows.size(1)})));
  return length_of(call, "intercepts") > 0
             ? scores + reshape(cast(constant_of(x.builder, call, "intercepts"), DType::Float32), {columns})
             : scores;
}

Vars linear_classifier(const Inputs& x, const Call& call) {
  const Var scores = linear_scores(x, call);
  if (scores.size(1) != 1) return classified(best_of(scores), transformed(scores, transform_of(call)), call);
  return classified(with_scalar("greaterthan_scalar", flat(scores), 0), of_both_classes(scores, transform_of(call), 1),
                    call);
}

}  // namespace

Transform transform_of(const Call& call) {
  return static_cast<Transform>(
      call.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Var transformed(const Var& scores, Transform transform) {
  if (transform == Transform::Probit) return compute("probit", {scores}, [](Terms& t) { return probit(t); });
  if (transform == Transform::None || scores.size(1) == 1) return scores;
  return transform == Transform::SoftmaxZero
             ? softmax_of_nonzero(scores)
             : invoke(transform == Transform::Softmax ? ops::softmax : ops::sigmoid, {scores});
}

Var of_both_classes(const Var& scores, Transform transform, double total) {
  const Var both = concat({(transform == Transform::Logistic ? 0 : total) - scores, scores}, 1);
  return transform == Transform::Logistic || transform == Transform::Probit ? transformed(both, transform) : both;
}

Var feature_rows(const Inputs& x, const Call& call, DType dtype) {
  if (x[0].rank() != 1) call.expect_rank(0, 2);
  return cast(x[0].rank() == 1 ? expand(x[0], 0) : x[0], dtype);
}

std::string_view labels_attribute(const Call& call) {
  return first_given(call, {"classlabels_strings",
                            call.op().has_attribute("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s"});
}

Vars classified(const Var& winners, const Var& scores, const Call& call) {
  return {take(constant_of(winners.builder(), call, labels_attribute(call)), cast(winners, DType::Int64), 0),
          cast(scores, DType::Float32)};
}

Var best_of(const Var& scores) { return reduce("argmax", scores, {1}); }

void declare_ml(Registry& registry) {
  for (const auto declare_family : {declare_encoders, declare_maps, declare_svms, declare_tree_ensembles})
    declare_family(registry);
  const std::initializer_list<AttributeSpec> linear = {attr::array("coefficients"), list("intercepts"),
                                                       attr::text("post_transform", "NONE")};
  const SampleInput rows{{5, 2}, -2, 2, DType::Float32};
  const std::vector<double> coefficients = {1, -2, 0.5, 1, -1, 0.25};
  declare(registry, "ai.onnx.ml.LinearClassifier", "The label whose linear score is highest, and all the scores.", "X",
          linear)
      .attributes({list("classlabels_ints"), list("classlabels_strings"), attr::integer("multi_class", 0)})
      .composite(linear_classifier)
      .sample({rows}, {{"coefficients", coefficients},
                       {"intercepts", std::vector{0.5, 0.0, -1.0}},
                       {"classlabels_ints", Axes{4, 5, 6}},
                       {"post_transform", "SOFTMAX"}});
  declare(registry, "ai.onnx.ml.LinearRegressor", "A linear function of each row, for each target.", "X", linear)
      .attributes({attr::integer("targets", 1)})
      .composite(
          [](const Inputs& x, const Call& call) { return transformed(linear_scores(x, call), transform_of(call)); })
      .sample({rows}, {{"coefficients", coefficients}, {"targets", 3}});
}

}  // namespace ndg::core::onnx

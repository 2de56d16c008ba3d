// ND4J's losses, most of which are weighted and then reduced in one of four ways.
#include <numbers>

#include "ops/compose.h"
#include "ops/families.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

enum LossReduction { None, Sum, MeanByWeight, MeanByNonzeroWeightCount };

// ND4J takes one weight in any shape, and a row or a column of them for a vector of losses.
Var fitted_weights(const Var& losses, const Var& weights, const Call& call) {
  if (weights.rank() > losses.rank() && product(weights.shape()) == 1) return reshape(weights, {});
  const bool is_line = weights.rank() == 2 && (weights.size(1) == 1 || weights.size(0) == 1);
  if (losses.rank() == 1 && is_line && product(weights.shape()) == losses.size(0)) return flat(weights);
  call.expect_broadcast_to(1, losses.shape());
  return weights;
}

Var reduce_loss(const Var& losses, const Var& given_weights, const Call& call) {
  const int64_t reduction = call.integer("reduction");
  require(reduction >= None && reduction <= MeanByNonzeroWeightCount, "attribute 'reduction': expected 0 to 3, got {}",
          reduction);
  const Var weights = fitted_weights(losses, given_weights, call);
  Var weighted = losses * weights;
  // The losses of the rows of a matrix are a column in ND4J, which takes no vector of weights for them.
  const bool is_column = losses.rank() == 1 && call.input(0).rank() == 2 && given_weights.rank() != 1;
  if (reduction == None) return is_column ? expand(weighted, 1) : weighted;
  if (reduction == Sum) return sum_all(weighted);
  const Var all_weights = broadcast_to(weights, losses.shape());
  const Var divisor = reduction == MeanByWeight ? sum_all(all_weights) : invoke("countNonZero", {all_weights});
  return invoke("divide_no_nan", {sum_all(weighted), divisor});
}

using LossFormula = Var (*)(const Var& predictions, const Var& labels, const Call&);

// Half types are widened first, so that a mean survives a sum past their range.
OpDecl& declare_loss(Registry& registry, const char* name, const char* doc, LossFormula formula,
                     const Shape& weights_shape) {
  const SampleInput probabilities{{5, 12}, 0.1, 0.9};
  return registry
      .declare(
          name,
          fmt::format(
              "{} It is multiplied by the weights. The reduction is 0 for none, 1 for the sum, 2 for that over the "
              "sum of the weights, and 3 for that over the count of non-zero weights.",
              doc))
      .inputs({{"predictions", TypeSet::Floating}, "weights", "labels"})
      .attributes({attr::integer("reduction", int64_t{MeanByNonzeroWeightCount}).iarg(0)})
      .composite([formula](const Inputs& x, const Call& call) {
        call.expect_shape(2, x[0].shape());
        const DType dtype = compute_type(call.common_dtype());
        const Var losses = formula(cast(x[0], dtype), cast(x[2], dtype), call);
        return cast(reduce_loss(losses, cast(x[1], dtype), call), x[0].dtype());
      })
      .sample({probabilities, SampleInput{weights_shape, 0, 2}, probabilities}, {{"reduction", 0}})
      .sample({probabilities, SampleInput{weights_shape, 0, 2}, probabilities}, {{"reduction", 2}})
      .sample({probabilities, SampleInput{{}, 1, 2}, probabilities});
}

Var squared_error(const Var& predictions, const Var& labels, const Call& /*call*/) {
  return invoke("squaredsubtract", {predictions, labels});
}

Var absolute_error(const Var& predictions, const Var& labels, const Call& /*call*/) {
  return invoke("abs", {predictions - labels});
}

Var binary_cross_entropy(const Var& predictions, const Var& labels, const Call& call) {
  const auto term = [&](const Var& chance, const Var& label) {
    return label * invoke("log", {chance + call.scalar("epsilon")});
  };
  return 0 - (term(predictions, labels) + term(1 - predictions, 1 - labels));
}

Var hinge(const Var& logits, const Var& labels, const Call& /*call*/) {
  return invoke("relu", {1 - (labels * 2 + -1) * logits});
}

Var huber(const Var& predictions, const Var& labels, const Call& call) {
  const double delta = call.number("delta");
  const Var error = predictions - labels;
  const Var size = invoke("abs", {error});
  return select(invoke("lessthanorequal_scalar", {size}, {{"scalar", delta}}), invoke("square", {error}) * 0.5,
                (size + -0.5 * delta) * delta);
}

Var log_poisson(const Var& log_rates, const Var& counts, const Call& call) {
  Var loss = invoke("exp", {log_rates}) - counts * log_rates;
  if (!call.flag("full")) return loss;
  // Stirling's series has no value at 0, where the term that it stands for is 0.
  const Var is_positive = invoke("greaterthan_scalar", {counts}, {{"scalar", 0}});
  const Var z = select(is_positive, counts, number_like(counts, 1));
  const Var stirling = z * invoke("log", {z}) - z + invoke("log", {z * (2 * std::numbers::pi)}) * 0.5;
  return loss + select(is_positive, stirling, number_like(stirling, 0));
}

Var sigmoid_cross_entropy(const Var& logits, const Var& labels, const Call& call) {
  const double smoothing = call.number("label_smoothing");
  const Var targets = smoothing == 0 ? labels : labels * (1 - smoothing) + smoothing / 2;
  // The two linear terms are combined first, or they would swallow the small loss of a confident answer.
  return compute("binary cross-entropy", {logits, targets},
                 [](Terms& t) { return t[0] * select(t[0] > 0, 1 - t[1], -t[1]) + log1p(exp(folded(t[0]))); });
}

Var cosine_distance(const Var& predictions, const Var& labels, const Call& call) {
  return 1 - invoke("reduce_sum", {predictions * labels}, {{"axes", call.get("axis")}, {"keep_dims", true}});
}

// The mean of (a - b)^2 over the pairs of some numbers is twice their variance.
Var pairwise_squared_error(const Var& predictions, const Var& labels, const Call& call) {
  call.expect_rank_from(0, 1);
  Axes axes = all_axes(predictions.rank());
  axes.erase(axes.begin());
  const bool has_pairs = product(slice(predictions.shape(), 1, predictions.rank())) > 1;
  return invoke("reduce_variance", {predictions - labels},
                {{"axes", axes}, {"keep_dims", true}, {"bias_corrected", has_pairs}}) *
         4;
}

// A class that is ruled out by a logit of -inf, and is not the label, costs nothing.
Var cross_entropy_along(int64_t axis, const Var& logits, const Var& targets) {
  const Var logarithms = invoke("log_softmax", {logits}, {{"axis", axis}});
  const Var is_free = invoke("boolean_and", {invoke("isinf", {logarithms}), invoke("boolean_not", {targets})});
  return invoke("reduce_sum", {0 - targets * select(is_free, number_like(logarithms, 0), logarithms)},
                {{"axes", axis}});
}

Var softmax_cross_entropy(const Var& logits, const Var& labels, const Call& call) {
  call.expect_rank_from(0, 1);
  const double smoothing = call.number("label_smoothing");
  if (smoothing == 0) return cross_entropy_along(-1, logits, labels);
  const auto shares = static_cast<double>(logits.size(logits.rank() > 1 ? 1 : 0).value());
  return cross_entropy_along(-1, logits, labels * (1 - smoothing) + smoothing / shares);
}

Var sparse_cross_entropy(const Inputs& x, const Call& call) {
  call.expect_rank_from(1, 1);
  call.expect_shape(0, slice(x[1].shape(), 0, x[1].rank() - 1));
  const Var indices = invoke(ops::check_labels, {cast(x[0], DType::Int64)}, {{"classes", x[1].size(-1)}});
  const Var chosen = invoke("take_along_axis", {invoke("log_softmax", {x[1]}), expand(indices, -1)}, {{"axis", -1}});
  return invoke("neg", {reshape(chosen, x[0].shape())});
}

void declare_unweighted(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const SampleInput logits{{5, 12}};
  const SampleInput probabilities{{5, 12}, 0.1, 0.9};
  registry.declare("l2_loss", "Half the sum of squares.")
      .inputs({{"x", kReal}})
      .composite([](const Inputs& x, const Call&) {
        return cast(invoke("reduce_sqnorm", {cast(x[0], compute_type(x[0].dtype()))}) * 0.5, x[0].dtype());
      })
      .sample({logits});
  registry.declare("softmax_cross_entropy_loss_with_logits", "The cross-entropy of logits along an axis.")
      .inputs({{"logits", kReal}, "labels"})
      .attributes({attr::integer("axis", -1).iarg(0)})
      .composite([](const Inputs& x, const Call& call) {
        call.expect_shape(1, x[0].shape());
        const DType dtype = compute_type(call.common_dtype());
        return cast(cross_entropy_along(call.integer("axis"), cast(x[0], dtype), cast(x[1], dtype)), x[0].dtype());
      })
      .sample({logits, probabilities})
      .sample({logits, probabilities}, {{"axis", 0}});
  registry
      .declare("sparse_softmax_cross_entropy_loss_with_logits",
               "The cross-entropy of logits along the last axis, for labels that are the numbers of classes.")
      .inputs({{"labels", TypeSet::Integer}, {"logits", kReal}})
      .composite(sparse_cross_entropy)
      .sample({SampleInput{{5}, 0, 12, DType::Int32}, logits});
  registry
      .declare("weighted_cross_entropy_with_logits",
               "The binary cross-entropy of logits, in which the term for a positive target is multiplied by a weight.")
      .inputs({"targets", {"logits", kReal}, "weights"})
      .composite([](const Inputs& x, const Call& call) {
        call.expect_shape(0, x[1].shape());
        call.expect_broadcast_to(2, x[1].shape());
        const auto wide = [&](size_t input) { return cast(x[input], compute_type(x[1].dtype())); };
        const Var positive = wide(2) * wide(0) * invoke("softplus", {0 - wide(1)});
        return cast(positive + (1 - wide(0)) * invoke("softplus", {wide(1)}), x[1].dtype());
      })
      .sample({probabilities, logits, SampleInput{{12}, 0, 2}});
}

}  // namespace

void declare_nd4j_losses(Registry& registry) {
  declare_loss(registry, "mean_sqerr_loss", "(predictions - labels)^2.", squared_error, {5, 1});
  declare_loss(registry, "absolute_difference_loss", "|predictions - labels|.", absolute_error, {5, 1});
  declare_loss(registry, "log_loss",
               "The binary cross-entropy of probabilities, with epsilon added inside each logarithm.",
               binary_cross_entropy, {5, 1})
      .attributes({attr::number("epsilon", 1e-7).targ(0)});
  declare_loss(registry, "softmax_cross_entropy_loss",
               "The cross-entropy of logits along the last axis. As in ND4J, label_smoothing is divided by the size "
               "of axis 1, and the losses of a matrix are a column unless the weights are a vector.",
               softmax_cross_entropy, {5})
      .attributes({attr::number("label_smoothing", 0).targ(0)});
  declare_loss(registry, "sigm_cross_entropy_loss", "The binary cross-entropy of logits.", sigmoid_cross_entropy,
               {5, 1})
      .attributes({attr::number("label_smoothing", 0).targ(0)});
  declare_loss(registry, "hinge_loss", "max(0, 1 - y predictions), where y is -1 for a label of 0 and 1 for one of 1.",
               hinge, {5, 1});
  declare_loss(registry, "huber_loss", "Half the squared error up to delta, and linear beyond.", huber, {5, 1})
      .attributes({attr::number("delta", 1).targ(0)});
  declare_loss(registry, "log_poisson_loss",
               "e^predictions - labels predictions. If full, Stirling's approximation of log(labels!) is added.",
               log_poisson, {5, 1})
      .attributes({attr::flag("full").iarg(1)});
  declare_loss(registry, "cosine_distance_loss", "1 less the dot product of unit vectors along an axis, which is kept.",
               cosine_distance, {5, 1})
      .attributes({attr::integer("axis", -1).iarg(1)});
  declare_loss(
      registry, "mean_pairwssqerr_loss",
      "For each example, twice the mean over pairs of its elements of the squared difference between their errors.",
      pairwise_squared_error, {5, 1});
  declare_unweighted(registry);
}

}  // namespace ndg::core

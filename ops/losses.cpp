#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

enum LossReduction { None, Sum, MeanByWeight, MeanByNonzeroWeightCount };

Var reduce_loss(const Var& losses, const Var& weights, const Call& call) {
  const int64_t reduction = call.integer("reduction");
  require(reduction >= None && reduction <= MeanByNonzeroWeightCount, "attribute 'reduction': expected 0 to 3, got {}",
          reduction);
  call.expect_broadcast_to(1, losses.shape());
  Var weighted = losses * weights;
  if (reduction == None) return weighted;
  if (reduction == Sum) return sum_all(weighted);
  const Var all_weights = broadcast_to(weights, losses.shape());
  const Var divisor = reduction == MeanByWeight ? sum_all(all_weights) : invoke("countNonZero", {all_weights});
  return invoke("divide_no_nan", {sum_all(weighted), divisor});
}

using LossFormula = Var (*)(const Var& predictions, const Var& labels, const Call&);

// Half types are widened first, so that a mean survives a sum past their range.
OpDecl& declare_loss(Registry& ops, const char* name, const char* doc, LossFormula formula,
                     const Shape& weights_shape) {
  const SampleInput probabilities{{5, 12}, 0.1, 0.9};
  return ops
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

Var softmax_cross_entropy(const Var& logits, const Var& labels, const Call& call) {
  call.expect_rank_from(0, 1);
  const double smoothing = call.number("label_smoothing");
  const Var targets =
      smoothing == 0 ? labels : labels * (1 - smoothing) + smoothing / static_cast<double>(logits.size(-1).value());
  // A class that is ruled out by a logit of -inf, and is not the label, costs nothing.
  const Var costs = select(targets, targets * invoke("log_softmax", {logits}), targets);
  return invoke("reduce_sum", {0 - costs}, {{"axes", -1}});
}

}  // namespace

void declare_losses(Registry& ops) {
  declare_loss(ops, "mean_sqerr_loss", "(predictions - labels)^2.", squared_error, {5, 1});
  declare_loss(ops, "absolute_difference_loss", "|predictions - labels|.", absolute_error, {5, 1});
  declare_loss(ops, "log_loss", "The binary cross-entropy of probabilities, with epsilon added inside each logarithm.",
               binary_cross_entropy, {5, 1})
      .attributes({attr::number("epsilon", 1e-7).targ(0)});
  declare_loss(ops, "softmax_cross_entropy_loss", "The cross-entropy of logits along the last axis.",
               softmax_cross_entropy, {5})
      .attributes({attr::number("label_smoothing", 0).targ(0)});
}

}  // namespace ndg::core

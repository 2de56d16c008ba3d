#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

Var negative_log_likelihood(const Var& log_probabilities, const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  call.expect_shape(1, joined({x[0].size(0)}, slice(x[0].shape(), 2, x[0].rank())));
  const Var counts = call.has("ignore_index")
                         ? invoke("notequals_scalar", {x[1]}, {{"scalar", call.get("ignore_index")}})
                         : full(x.builder, {DType::Bool, x[1].shape()}, 1);
  const Var classes = select(counts, x[1], number_like(x[1], 0));
  const Var chosen = pick(invoke("take_along_axis", {log_probabilities, expand(classes, 1)}, {{"axis", 1}}), 1, 0);
  const Var zero = number_like(chosen, 0);
  const Var weights = select(counts, x[2] ? take(x[2], classes, 0) : number_like(chosen, 1), zero);
  Var losses = select(counts, invoke("neg", {chosen}) * weights, zero);
  switch (call.choice("reduction", {"none", "sum", "mean"})) {
    case 0: return losses;
    case 1: return sum_all(losses);
    default: return sum_all(losses) / sum_all(weights);
  }
}

}  // namespace

void declare_losses(Registry& registry) {
  const std::initializer_list<AttributeSpec> attributes = {attr::integer("ignore_index").optional(),
                                                           attr::text("reduction", "mean")};
  declare(registry, "NegativeLogLikelihoodLoss",
          "The weighted negative of each example's log probability at its class.", "input target weight?", attributes)
      .composite([](const Inputs& x, const Call& call) { return negative_log_likelihood(x[0], x, call); })
      .sample({floats({3, 5}), int64s({3}, 0, 5), floats({5}, 0.5, 2)});
  declare(registry, "SoftmaxCrossEntropyLoss", "The cross entropy of scores with classes, and the log probabilities.",
          "scores labels weights?", attributes)
      .composite([](const Inputs& x, const Call& call) {
        const Var log_probabilities = invoke("log_softmax", {x[0]}, {{"axis", 1}});
        return Vars{negative_log_likelihood(log_probabilities, x, call), log_probabilities};
      })
      .sample({floats({3, 5}), int64s({3}, 0, 5)}, {{"ignore_index", 1}, {"reduction", "sum"}});
}

}  // namespace ndg::core::onnx

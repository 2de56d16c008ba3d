// CNTK's criteria over sequences: noise-contrastive estimation, and the recurrent conditional random field.
#include <cmath>

#include "ops/cntk/cntk.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

// The even rows of the samples are words, of which the first is the true one. The odd rows are log-probabilities.
Var words_of(const Var& samples) {
  require(samples.rank() == 2 && samples.size(0) >= 4 && samples.size(0) / 2 * 2 == samples.size(0),
          "input 'samples': expected two rows for the true word and for each of one or more others, got {}",
          samples.type());
  return cast(invoke("stop_gradient", {narrow(samples, 0, 0, samples.size(0) / 2, 2)}), DType::Int64);
}

void expect_model(const Call& call, const Var& words) {
  call.expect_rank(0, 2);
  call.expect_rank(1, 2);
  call.expect_shape(0, {call.input(1).size(0), words.size(1)});
}

Var scores_of(const Inputs& x, const Call& call, const Var& words) {
  expect_model(call, words);
  require(product(x[2].shape()) == x[1].size(1), "input 'bias': expected one for each of {} words, got {}",
          x[1].size(1), x[2].type());
  return reduce("reduce_sum", expand(x[0], 1) * take(x[1], words, 1), {0}) + take(flat(x[2]), words, 0);
}

Vars nce_loss(const Inputs& x, const Call& call) {
  const Var words = words_of(x[3]);
  const Var scores = scores_of(x, call, words);
  const Dim noises = words.size(0) - 1;
  const Var signs = pad_axis(full(x.builder, {scores.dtype(), {1, 1}}, 1), 0, 0, noises, number_like(scores, -1));
  const Var stored = cast(narrow(x[3], 0, 1, words.size(0), 2), scores.dtype());
  const Var margins = (scores + -std::log(static_cast<double>(noises.value()))) * signs - stored;
  return {0 - sum_all(invoke("logsigmoid", {margins})), invoke("sigmoid", {0 - margins}) * signs};
}

Vars nce_gradients(const Inputs& x, const Call& call) {
  const Var words = words_of(x[3]);
  expect_model(call, words);
  call.expect_shape(2, words.shape());
  const Var slopes = 0 - cast(x[2], call.common_dtype());
  const auto zeros = [&](const Dims& shape) { return full(x.builder, {slopes.dtype(), shape}, 0); };
  return {reduce("reduce_sum", take(x[1], words, 1) * slopes, {1}),
          put(zeros(x[1].shape()), words, expand(x[0], 1) * slopes, "add", 1),
          put(zeros({x[1].size(1)}), words, slopes, "add")};
}

Var nce_evaluation(const Inputs& x, const Call& call) {
  call.expect_rank(3, 2);
  return 0 - sum_all(scores_of(x, call, 0 - cast(narrow(x[3], 0, 0, 1), DType::Int64)));
}

Var softmax_sum(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(1, 2);
  call.expect_shape(1, {x[1].size(0), x[0].size(0)});
  const Var words = expand(cast(pick(x[1], 0, 0), DType::Int64), 1);
  return 0 - sum_all(invoke("take_along_axis", {x[0], words}, {{"axis", 1}}));
}

void expect_chain(const Call& call) {
  call.expect_rank(0, 2);
  const Dim labels = call.input(0).size(0);
  call.expect_shape(1, {labels, labels});
  require(labels > 0 && call.input(0).size(1) > 0, "input 'forward': expected a label and a step at least, got {}",
          call.input(0));
}

// Returns the logarithm of the chance, at [..., j, i], that label j was reached from label i.
Var log_origins(const Var& before, const Var& transitions) {
  return invoke("log_softmax", {expand(before, -2) + transitions});
}

Var crf_posteriors(const Inputs& x, const Call& call) {
  expect_chain(call);
  const DType wide = compute_type(call.common_dtype());
  const Var backwards = flipped(transpose_matrices(cast(x[0], wide)), 0);
  const Var last = invoke("log_softmax", {pick(backwards, 0, 0)});
  const Var earlier = x.builder.scan({last}, {narrow(backwards, 0, 1, x[0].size(1) - 1)}, [&](const Vars& now) {
    const Var posterior = reduce("reduce_logsumexp", expand(now[0], 1) + log_origins(now[1], x[1]), {0});
    return Vars{posterior, posterior};
  })[1];
  return cast(transpose_matrices(flipped(concat({expand(last, 0), earlier}, 0), 0)), call.common_dtype());
}

Var crf_transition_gradient(const Inputs& x, const Call& call) {
  expect_chain(call);
  call.expect_shape(2, x[0].shape());
  call.expect_shape(3, x[0].shape());
  const DType wide = compute_type(call.common_dtype());
  const Dim count = x[0].size(0);
  require(!call.has("start") || (call.size("start") >= 0 && call.size("start") < count),
          "attribute 'start': expected 0 to {}, got {}", count - 1, call.get("start").describe());
  const Var labels = invoke("argmax", {cast(x[3], DType::Bool)}, {{"axes", 0}});
  const Var start = call.has("start") ? integer_list(x.builder, {call.size("start")}) : narrow(labels, 0, 0, 1);
  const auto one_hot = [&](const Var& indices, double on, double off) {
    return invoke("onehot", {indices}, {{"depth", count}, {"on", on}, {"off", off}, {"dtype", wide}});
  };
  const auto a_step_later = [&](const Var& first, const Var& steps) {
    return concat({first, narrow(steps, 0, 0, steps.size(0) - 1)}, 0);
  };
  const Var before = a_step_later(one_hot(start, 0, kLogZero), transpose_matrices(cast(x[0], wide)));
  const Var chances = invoke("exp", {log_origins(before, x[1]) + expand(transpose_matrices(x[2]), 2)});
  const Var taken = matmul(transpose_matrices(one_hot(labels, 1, 0)), one_hot(a_step_later(start, labels), 1, 0));
  return cast(reduce("reduce_sum", chances, {0}) - taken, call.common_dtype());
}

}  // namespace

void declare_cntk_criteria(Registry& registry) {
  const SampleInput hidden{{3, 4}, -1, 1};
  const SampleInput embedding{{3, 7}, -1, 1};
  const SampleInput bias{{7}, -1, 1};
  const SampleInput samples{{6, 4}, 0, 7, DType::Int32};
  declare_cntk(registry, "nce_loss",
               "The loss of noise-contrastive estimation, and the residuals for nce_gradients. Row 2 i of the samples "
               "holds words, the true ones first, and row 2 i + 1 their log-probabilities as noise, negated for i > 0.",
               {real("hidden"), real("embedding"), real("bias"), "samples"})
      .composite(nce_loss)
      .sample({hidden, embedding, bias, samples});
  declare_cntk(registry, "nce_gradients", "The gradients of nce_loss for hidden, the embedding and the bias.",
               {real("hidden"), real("embedding"), real("residuals"), "samples"})
      .composite(nce_gradients)
      .sample({hidden, embedding, hidden, samples});
  declare_cntk(registry, "nce_evaluation",
               "Minus the sum of the scores of the words, which row 0 of the samples holds negated.",
               {real("hidden"), real("embedding"), real("bias"), "samples"})
      .composite(nce_evaluation)
      .sample({hidden, embedding, bias, SampleInput{{1, 4}, -6, 1, DType::Int32}});
  declare_cntk(registry, "softmax_sum",
               "Minus the sum of [steps, words] log-probabilities at the words in row 0 of the samples.",
               {real("log_probabilities"), "samples"})
      .composite(softmax_sum)
      .sample({SampleInput{{4, 7}}, samples});

  const SampleInput transitions{{3, 3}, -1, 1};
  declare_cntk(registry, "crf_posteriors",
               "The log posterior of each label of a linear chain, from its [labels, steps] forward scores. "
               "transitions[j, i] is the score of going from i to j.",
               {real("forward"), real("transitions")})
      .composite(crf_posteriors)
      .sample({hidden, transitions});
  declare_cntk(
      registry, "crf_transition_gradient",
      "The expected count of each transition, less its count in the one-hot labels. The label before the first "
      "step is start, or else the first label.",
      {real("forward"), real("transitions"), real("posteriors"), "labels"})
      .attributes({attr::integer("start").optional()})
      .composite(crf_transition_gradient)
      .sample({hidden, transitions, hidden, SampleInput{{3, 4}, 0, 2, DType::Int32}});
}

}  // namespace ndg::core

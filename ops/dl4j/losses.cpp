// DL4J's ILossFunction classes, and the terms of its centre-loss and one-class layers. Each gives DL4J's score.
#include <cmath>
#include <numbers>

#include "ops/dl4j/dialect.h"

namespace ndg::core::dl4j {
namespace {

constexpr double kTiny = 1e-5;

// Rows run along the last axis.
struct Rows {
  Var logits;
  Var output;
  Var labels;
  const LossOf& loss;

  Var weighted(const Var& scores) const { return loss.weights ? scores * cast(loss.weights, scores.dtype()) : scores; }
  Var per_column(const Var& scores) const { return scores * (1.0 / static_cast<double>(output.size(-1).value())); }
};

Var row_sums(const Var& x) { return reduce("reduce_sum", x, {-1}, true); }
Var log_of(const Var& x) { return invoke("log", {x}); }
Var squared(const Var& x) { return invoke("square", {x}); }
Var clip(const Var& x, double low, double high) { return invoke("clipbyvalue", {x}, {{"low", low}, {"high", high}}); }

// A label of 0 adds nothing, even where the probability is 0.
Var surprise(const Var& labels, const Var& probabilities) {
  return compute("cross-entropy", {labels, probabilities},
                 [](Terms& t) { return -t[0] * log(select(t[0] == 0, 1, t[1])); });
}

// With softmax, DL4J's gradient is as if each row of the labels summed to 1, unless there are weights.
Var cross_entropy(const Rows& at) {
  if (!at.loss.is_softmax) return at.weighted(surprise(at.labels, at.output));
  const Var labels = at.weighted(at.labels);
  const Var total = reduce("reduce_logsumexp", at.logits, {-1}, true);
  const Var surrogate = at.per_column(at.loss.weights ? total * row_sums(labels) : total) - labels * at.logits;
  return with_gradient_of(surprise(labels, clip(at.output, at.loss.setting, 1 - at.loss.setting)), surrogate);
}

// The gradient passes through the clipping.
Var binary_cross_entropy(const Rows& at) {
  const Var p = with_gradient_of(clip(at.output, at.loss.setting, 1 - at.loss.setting), at.output);
  const Var scores = surprise(at.labels, p) + surprise(1 - at.labels, 1 - p);
  return at.weighted(at.loss.is_softmax ? with_gradient_of(surprise(at.labels, at.output), scores) : scores);
}

Var divergence(const Rows& at) {
  const Var labels = clip(at.labels, kTiny, 1);
  return with_gradient_of(log_of(labels / clip(at.output, kTiny, 1)) * labels, surprise(at.labels, at.output));
}

Var cosine_proximity(const Rows& at) {
  const auto unit = [](const Var& x) {
    return x / invoke("max_scalar", {reduce("reduce_norm2", x, {-1}, true)}, {{"scalar", kTiny}});
  };
  return unit(at.output) * unit(at.labels) * -1;
}

Var hinge(const Rows& at) { return invoke("relu", {1 - at.output * at.labels}); }
Var l1(const Rows& at) { return at.weighted(invoke("abs", {at.output - at.labels})); }
Var l2(const Rows& at) { return at.weighted(squared(at.output - at.labels)); }

// This is the mean of e^(negative - positive) over a row's pairs of a label that is on and one that is off.
Var multi_label(const Rows& at) {
  const Var off = cast(invoke("equals_scalar", {at.labels}, {{"scalar", 0}}), at.labels.dtype());
  const Var pairs = invoke("max_scalar", {row_sums(off) * row_sums(at.labels)}, {{"scalar", kTiny}});
  return invoke("exp", {at.output}) * off * (row_sums(invoke("exp", {at.output * -1}) * at.labels) / pairs);
}

// A row has the logits of the mixture's Gaussians, the logarithms of their deviations, and then their means.
Var mixture_density(const Rows& at) {
  const Dim width = at.labels.size(-1);
  const Dim count = at.output.size(-1) / (width + 2);
  require(count * (width + 2) == at.output.size(-1), "labels: {} outputs are no mixture for {} labels",
          at.output.size(-1), width);
  const Var log_deviations = narrow(at.output, -1, count, count);
  const Var means =
      with_axis_split(narrow(at.output, -1, count * 2, count * width), at.output.rank() - 1, {count, width});
  const Var distances = reduce("reduce_sqnorm", expand(at.labels, at.labels.rank() - 1) - means, {-1});
  const Var log_densities = distances * invoke("exp", {log_deviations * -2}) * -0.5 -
                            (log_deviations + std::log(2 * std::numbers::pi) / 2) * width.value();
  const Var log_shares = invoke("log_softmax", {narrow(at.output, -1, 0, count)});
  return reduce("reduce_logsumexp", log_shares + log_densities, {-1}, true) * -1;
}

Var f_measure(const Rows& at, const Var& mask) {
  const Dim columns = at.output.size(-1);
  require(columns == 1 || columns == 2, "the F-measure needs 1 or 2 outputs, got {}", columns);
  const auto counted = [&](const Var& x) { return sum_all(mask ? masked(x, mask) : x); };
  const Var p = narrow(at.output, -1, columns - 1, 1);
  const Var is_positive = narrow(at.labels, -1, columns - 1, 1);
  const double weight = at.loss.setting * at.loss.setting;
  return compute("F-measure", {counted(is_positive * p) * (1 + weight), counted(is_positive * weight + p)},
                 [](Terms& t) { return select(t[1] == 0, 0, 1 - t[0] / select(t[1] == 0, 1, t[1])); });
}

struct Scoring {
  std::string_view name;
  Var (*scores)(const Rows&);
};

constexpr auto kScorings = std::to_array<Scoring>({
    {"binaryxent", binary_cross_entropy},
    {"cosineproximity", cosine_proximity},
    {"fmeasure", nullptr},
    {"hinge", hinge},
    {"kld", divergence},
    {"l1", l1},
    {"l2", l2},
    {"mae", [](const Rows& at) { return at.per_column(l1(at)); }},
    {"mape", [](const Rows& at) { return at.per_column(l1(at) / invoke("abs", {at.labels})) * 100; }},
    {"mcxent", cross_entropy},
    {"mixturedensity", mixture_density},
    {"mse", [](const Rows& at) { return at.per_column(l2(at)); }},
    {"msle",
     [](const Rows& at) { return at.per_column(at.weighted(squared(log_of((at.output + 1) / (at.labels + 1))))); }},
    {"multilabel", multi_label},
    {"negativeloglikelihood", cross_entropy},
    {"poisson", [](const Rows& at) { return at.output + surprise(at.labels, at.output); }},
    {"scores", [](const Rows& at) { return at.output; }},  // A user's op has computed them.
    {"sparsemcxent", cross_entropy},
    {"squaredhinge", [](const Rows& at) { return squared(hinge(at)); }},
    {"wasserstein", [](const Rows& at) { return at.per_column(at.labels * at.output); }},
});

// A masked row may hold any label.
Var one_hot(const Var& labels, const Var& logits, const Var& mask) {
  const Dims rows = joined(slice(logits.shape(), 0, logits.rank() - 1), {1});
  require(product(labels.shape()) == product(rows), "labels: expected {} class numbers, got the shape {}",
          product(rows), labels.shape());
  Var classes = reshape(labels, rows);
  if (mask) classes = select(reduce("any", mask, {-1}, true), classes, number_like(classes, 0));
  const Var is_class = invoke("equals", {classes, count_to(logits.builder(), logits.size(-1))});
  return only_if(cast(is_class, logits.dtype()), reduce("any", is_class, {-1}),
                 fmt::format("labels: expected class numbers from 0 to {}", logits.size(-1).value() - 1));
}

Var loss(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  call.expect_rank_from(1, 1);
  const std::string& name = loss_named(call, "loss");
  if (name != "sparsemcxent" && name != "mixturedensity") call.expect_shape(1, x[0].shape());
  const auto in_rows = [&](const Var& each) {
    const Var wide = cast(each, compute_type(x[0].dtype()));
    return each.rank() == x[0].rank() ? move_axis(wide, channel_axis(call), -1) : wide;
  };
  const Var mask = is_given(x[2]) ? in_rows(spread(x[2], x[0], call.flag("channels_last"))) : Var();
  const LossOf form{name, [&](const Var& logits) { return activate(logits, call); },
                    call.text("activation") == "softmax", x[3] ? flat(x[3]) : Var(), call.number("setting")};
  const Var logits = in_rows(x[0]);
  const bool masks_logits = mask && call.flag("masks_logits");
  return per_example(
      summed_loss(form, masks_logits ? with_gradient_of(masked(logits, mask), logits) : logits, in_rows(x[1]), mask),
      x[1], call);
}

// DL4J divides the centres' step by the size of the batch, as it does any gradient.
Vars center_loss(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(2, 2);
  call.expect_shape(1, {x[0].size(0), x[2].size(0)});
  const Var labels = cast(x[1], x[2].dtype());
  const Var offsets = x[0] - matmul(labels, x[2]);
  const Var score = per_example(sum_all(squared(offsets)) * (call.number("lambda") / 2), labels, call);
  if (!call.flag("training_mode")) return {score};
  const Var pull = matmul(transpose_matrices(labels), offsets) * call.number("alpha");
  const Var counts = expand(reduce("reduce_sum", labels, {0}), 1) + 1;
  return {score, cast(x[2] + per_example(pull / counts, labels, call), x[2].dtype())};
}

Var one_class_loss(const Inputs& x, const Call& call) {
  call.expect_rank(0, 1);
  const Var margin = reshape(x[3], {});
  const Var shortfall = invoke("reduce_mean", {invoke("relu", {margin - x[0]})});
  const Var norms = sum_all(squared(x[1])) + sum_all(squared(x[2]));
  return per_example(norms * 0.5 + shortfall * (1 / call.number("nu")) - margin, x[0], call);
}

}  // namespace

bool is_loss(std::string_view name) { return std::ranges::count(kScorings, name, &Scoring::name) > 0; }

const std::string& loss_named(const Call& call, const char* attribute) {
  const std::string& name = call.text(attribute);
  require(is_loss(name), "attribute '{}': expected one of DL4J's losses, got {:?}", attribute, name);
  return name;
}

Var summed_loss(const LossOf& loss, const Var& logits, const Var& labels, const Var& mask) {
  const auto* scoring = std::ranges::find(kScorings, loss.name, &Scoring::name);
  if (loss.weights) {
    require(loss.weights.size(0) == logits.size(-1), "the loss has {} weights for {} outputs", loss.weights.size(0),
            logits.size(-1));
  }
  Rows at{logits, loss.activation(logits), loss.name == "sparsemcxent" ? one_hot(labels, logits, mask) : labels, loss};
  if (scoring->scores == nullptr) return f_measure(at, mask);
  if (!mask) return sum_all(scoring->scores(at));
  // Labels of 1 keep the slope finite behind the mask, where it is then multiplied by 0.
  if (mask.size(-1) == 1 || loss.name != "multilabel")
    at.labels = select(cast(mask, DType::Bool), at.labels, number_like(at.labels, loss.is_softmax ? 0 : 1));
  return sum_all(masked(scoring->scores(at), mask));
}

Var per_example(const Var& total, const Var& batch, const Call& call) {
  if (!call.flag("averages")) return total;
  return total / cast(size_value(total.builder(), batch.size(0)), total.dtype());
}

void declare_losses(Registry& registry) {
  const AttributeSpec averages = attr::flag("averages", true);
  const SampleInput rows{{3, 5}, -1, 1};
  const SampleInput sequences{{3, 4, 5}, -1, 1};
  with_activation(registry.declare("Loss", "The sum of a loss of activated logits, over the count of examples."),
                  "activation", "identity")
      .inputs({real("logits"), "labels", optional("mask"), optional("weights", TypeSet::Floating)})
      .attributes({attr::text("loss", "mse"), attr::number("setting", 0), attr::flag("channels_last"),
                   attr::flag("masks_logits"), averages})
      .composite(loss)
      .sample({sequences, sequences, mask_sample({3, 5})}, {{"activation", "tanh"}})
      .sample({rows, SampleInput{{3, 1}, 0, 5, DType::Int32}}, {{"loss", "sparsemcxent"}, {"activation", "softmax"}})
      .sample({SampleInput{{3, 8}, -1, 1}, SampleInput{{3, 2}, -1, 1}}, {{"loss", "mixturedensity"}});
  registry
      .declare("CenterLoss",
               "lambda / 2 times the squared distance of each example from its class's centre. In training it also "
               "gives the centres, moved toward their examples.")
      .inputs({real("x"), "labels", real("centres")})
      .attributes({attr::number("alpha", 0.05), attr::number("lambda", 2e-4), averages, attr::flag("training_mode")})
      .updates({{2, 1}})
      .composite(center_loss)
      .sample({rows, SampleInput{{3, 2}, 0, 1}, SampleInput{{2, 5}}}, {{"lambda", 0.5}, {"training_mode", true}});
  registry.declare("OneClassLoss", "The objective of a one-class network, whose scores should be above a margin.")
      .inputs({real("scores"), real("output_weights"), real("hidden_weights"), real("margin")})
      .attributes({attr::number("nu", 0.04), averages})
      .composite(one_class_loss)
      .sample({SampleInput{{6}}, rows, rows, SampleInput{{1}}}, {{"nu", 0.5}});
}

}  // namespace ndg::core::dl4j

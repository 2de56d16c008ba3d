// Softmax, layer norm and RMS norm, each as one expression over rows.
#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/families.h"
#include "ops/row_mean.h"

namespace ndg::core {
namespace {

// Returns the input less its row's largest element, so that no exponential overflows.
Expr shifted_logits(Terms& x, const Call& call) {
  const int64_t axis = checked_axis(call.integer("axis"), std::max<int64_t>(x.rank(), 1));
  x.reduce_over(AxisSet().set(axis));
  const Expr logits = to_floating(x[0]);
  return logits - row_max(logits);
}

OpDecl& declare_softmax(Registry& registry, const char* name, const char* doc, Expr (*formula)(const Expr& shifted)) {
  return registry.declare(name, doc)
      .inputs({"x"})
      .attributes({attr::integer("axis", -1)})
      .expression([formula](Terms& x, const Call& call) {
        return cast(formula(shifted_logits(x, call)), floating(x[0].dtype()));
      })
      .sample({SampleInput{{3, 5, 20}}})
      .sample({SampleInput{{3, 5, 20}}}, {{"axis", 1}})
      .sample({SampleInput{{}}});
}

Expr normalize(Terms& x, const Call& call) {
  x.reduce_over(chosen_axes(call, x.rank()));
  const Expr value = to_floating(x[0]);
  const Expr count = x.number(x.row_length());
  const Expr deviation = value - row_mean(x, value);
  const Expr spread = row_sum(deviation * deviation) / count + call.parameter("epsilon");
  return cast(deviation * select(spread == 0, 0, 1 / sqrt(spread)), value.dtype());
}

Expr normalize_trailing(Terms& x, const Call& call, bool centres) {
  for (size_t input = 1; input < x.size(); ++input) {
    if (call.has_input(input)) call.expect_broadcast_to(input, call.input(0).shape);
  }
  x.reduce_over(checked_axes(all_axes(x.rank()), x.rank()) & AxisSet().set()
                                                                 << checked_axis(call.integer("axis"), x.rank()));
  const Expr value = cast(x[0], compute_type(x[0].dtype()));
  const Expr count = x.number(x.row_length());
  const Expr deviation = centres ? value - row_mean(x, value) : value;
  Expr result = deviation * (1 / sqrt(row_sum(deviation * deviation) / count + call.parameter("epsilon")));
  if (call.has_input(1)) result = result * x[1];
  if (call.has_input(2)) result = result + x[2];
  return cast(result, call.common_dtype());
}

OpDecl& declare_trailing_norm(Registry& registry, const char* name, const char* formula, bool centres) {
  return registry.declare(name, fmt::format("{}, over the axes from axis on.", formula))
      .inputs({{"x", TypeSet::Floating}, optional("gain", TypeSet::Floating), optional("bias", TypeSet::Floating)})
      .attributes({attr::integer("axis", -1), attr::number("epsilon", 1e-5)})
      .expression([centres](Terms& x, const Call& call) { return normalize_trailing(x, call, centres); })
      .sample({SampleInput{{3, 5, 20}}, SampleInput{{20}}, SampleInput{{20}}})
      .sample({SampleInput{{3, 5, 20}}}, {{"axis", 1}});
}

}  // namespace

void declare_normalization(Registry& registry) {
  declare_softmax(registry, "softmax", "e^x, scaled to sum to 1 along an axis.",
                  [](const Expr& shifted) {
                    const Expr weight = exp(shifted);
                    return weight * (1 / row_sum(weight));
                  })
      .gradient(rules::softmax)
      .known_as(ops::softmax);
  // The largest element's 1 is kept out of the sum, or a probability near 1 would have the logarithm 0.
  declare_softmax(registry, "log_softmax", "The logarithm of softmax.", [](const Expr& shifted) {
    const Expr is_largest = shifted == 0;
    const Expr ties = row_sum(cast(is_largest, compute_type(shifted.dtype()))) - 1;
    return shifted - log1p(row_sum(select(is_largest, 0, exp(shifted))) + ties);
  }).known_as(ops::log_softmax);

  registry
      .declare(
          "normalize",
          "(x - mean) / sqrt(variance + epsilon) over some axes, or 0 where the divisor is. ND4J's name for it has "
          "no epsilon.")
      .inputs({"x"})
      .attributes({attr::integers("axes").or_input(1).optional(), attr::number("epsilon", 0.0)})
      .expression(normalize)
      .known_as(ops::normalize)
      .sample({SampleInput{{3, 5, 20}}}, {{"axes", Axes{2}}, {"epsilon", 1e-3}})
      .sample({SampleInput{{3, 5, 20}}}, {{"axes", Axes{0, 1}}});

  declare_trailing_norm(registry, "layer_normalization", "gain (x - mean) / sqrt(variance + epsilon) + bias", true)
      .known_as(ops::layer_norm);
  declare_trailing_norm(registry, "rms_normalization", "gain x / sqrt(mean(x^2) + epsilon) + bias", false)
      .known_as(ops::rms_norm);
}

}  // namespace ndg::core

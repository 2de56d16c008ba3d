// Fused activations and gates. Each computes a half type as float32, and rounds once.
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

// The formula is given its inputs in their compute types.
template <typename Formula>
void declare_formula(OpDecl& op, Formula formula,
                     std::initializer_list<std::optional<SampleInput>> sample = {floats({3, 6})},
                     NamedAttributes attributes = {}) {
  op.composite([formula](Inputs x, const Call& call) {
      const DType dtype = x[0].dtype();
      for (Var& input : x.all) input = widened(input);
      return cast(formula(x, call), dtype);
    }).sample(sample, std::move(attributes));
}

Var biased(const Inputs& x) { return x[1] ? x[0] + x[1] : x[0]; }

Var split_gelu(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  const Var halves = with_axis_split(biased(x), x[0].rank() - 1, {2, x[0].size(-1) / 2});
  return pick(halves, -2, 0) * invoke(ops::gelu_erf, {pick(halves, -2, 1)});
}

Var image_scaler(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  return x[0] * call.scalar("scale") + along_axis(numbers(x.builder, call.numbers("bias"), x[0].dtype()), 1, 4);
}

Vars linear_attention_gate(const Inputs& x, const Call& /*call*/) {
  Vars results = {cast(invoke("softplus", {widened(x[0]) + x[1]}) * x[2], x[0].dtype())};
  if (x[3]) results.push_back(invoke(ops::sigmoid, {x[3]}));
  return results;
}

}  // namespace

void declare_contrib_activations(Registry& registry) {
  const SampleInput block = floats({2, 3, 6});
  const SampleInput line = floats({6});
  declare_formula(declare_contrib(registry, "Gelu", "The exact GELU.", "X"),
                  [](const Inputs& x, const Call&) { return invoke(ops::gelu_erf, x.all); });
  declare_formula(declare_contrib(registry, "BiasGelu", "The exact GELU of A + B.", "A B"),
                  [](const Inputs& x, const Call&) { return invoke(ops::gelu_erf, {biased(x)}); }, {block, line});
  declare_formula(declare_contrib(registry, "FastGelu", "GELU by tanh, of X plus any bias.", "X bias?"),
                  [](const Inputs& x, const Call&) { return invoke(ops::gelu_tanh, {biased(x)}); }, {block, line});
  declare_formula(
      declare_contrib(registry, "QuickGelu", "X times the sigmoid of alpha X.", "X", {attr::number("alpha", 1.702)}),
      [](const Inputs& x, const Call& call) { return delegate_to("Swish", x, call).front(); });
  declare_formula(
      declare_contrib(registry, "BiasSplitGelu", "The first half of X + bias, times the GELU of the second.", "X bias"),
      split_gelu, {block, line});
  declare_formula(declare_contrib(registry, "BiasAdd", "X + bias + skip.", "X bias skip"),
                  [](const Inputs& x, const Call&) { return biased(x) + x[2]; }, {block, line, block});
  declare_formula(
      declare_contrib(registry, "GatedAdd", "X + Y gate, where a weight first makes the gate sigmoid(gate weight).",
                      "X Y gate gate_weight?"),
      [](const Inputs& x, const Call&) {
        return x[0] + x[1] * (x[3] ? invoke(ops::sigmoid, {matmul(x[2], x[3])}) : x[2]);
      },
      {block, block, floats({2, 3, 1})});
  declare_contrib(registry, "LinearAttentionGate", "decay_scale softplus(a + dt_bias), and the sigmoid of b.",
                  "a dt_bias decay_scale b?")
      .composite(linear_attention_gate)
      .sample({block, SampleInput{{6}, -1, 1, DType::Float32}, SampleInput{{6}, -2, -1, DType::Float32}, block});

  const AttributeSpec alpha = attr::number("alpha", 1);
  const NamedAttributes both = {{"alpha", 0.5}, {"beta", 2}};
  declare_formula(
      declare(registry, "onnxruntime.Affine", "alpha X + beta.", "X", {alpha, attr::number("beta", 0)}),
      [](const Inputs& x, const Call& call) { return x[0] * call.scalar("alpha") + call.scalar("beta"); }, {block},
      both);
  declare_formula(
      declare(registry, "onnxruntime.ParametricSoftplus", "alpha softplus(beta X).", "X",
              {alpha, attr::number("beta")}),
      [](const Inputs& x, const Call& call) {
        return invoke("softplus", {x[0] * call.scalar("beta")}) * call.scalar("alpha");
      },
      {block}, both);
  declare_formula(
      declare(registry, "onnxruntime.ScaledTanh", "alpha tanh(beta X).", "X", {alpha, attr::number("beta")}),
      [](const Inputs& x, const Call& call) {
        return invoke(ops::tanh, {x[0] * call.scalar("beta")}) * call.scalar("alpha");
      },
      {block}, both);
  declare_formula(declare(registry, "onnxruntime.Scale", "scale X.", "X", {attr::number("scale", 1)}),
                  [](const Inputs& x, const Call& call) { return x[0] * call.scalar("scale"); }, {block},
                  {{"scale", 2}});
  declare_formula(declare(registry, "onnxruntime.ImageScaler", "scale X, plus a bias for each channel.", "X",
                          {attr::number("scale", 1), attr::numbers("bias")}),
                  image_scaler, {floats({2, 2, 3, 4})}, {{"bias", std::vector{1.0, -1.0}}});
}

}  // namespace ndg::core::onnx

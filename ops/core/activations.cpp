// The activations. Those that can be the epilogue of a GEMM or a conv say so with as_activation().
#include "ops/core/activations.h"

#include <numbers>

#include "ops/autodiff/rules.h"
#include "ops/core/gelu.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

using helpers::Activation;

Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-to_floating(x))); }

Expr softplus(const Expr& input) {
  const Expr x = to_floating(input);
  return select(x > 0, x, 0) + log1p(exp(folded(x)));
}

// The slope at 0 is that of the left side, as in ND4J and PyTorch.
Expr selu(const Expr& x) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  return kScale * select(x > 0, x, kAlpha * expm1(folded(to_floating(x))));
}

// The bounds are tested on x, which no rounding has moved.
Expr hard_sigmoid(const Expr& x) { return select(x < -2.5, 0, select(x > 2.5, 1, 0.2 * x + 0.5)); }

// x + 3 is exact near -3, where x / 6 + 0.5 would cancel.
Expr hard_swish(const Expr& input) {
  const Expr x = to_floating(input);
  return select(x >= 3, x, x * (select(x <= -3, 0, x + 3) * (1.0 / 6)));
}

void declare_rectifiers(Registry& registry) {
  const auto scalar = [](const char* name, double value) { return attr::number(name, value).or_input(1); };

  declare_unary(registry, "relu", "The larger of x and cutoff.",
                [](const Expr& x, const Call& call) { return max(x, call.parameter("cutoff")); })
      .attributes({scalar("cutoff", 0)})
      .gradient(rules::relu)
      .as_activation(
          [](const Attributes& call) { return Activation::clamp(call.number("cutoff"), Activation::kInfinity); });
  declare_unary(registry, "relu6", "x, limited to the range from cutoff to 6.",
                [](const Expr& x, const Call& call) { return clamp(x, call.parameter("cutoff"), 6); })
      .attributes({scalar("cutoff", 0)})
      .gradient(rules::relu6)
      .as_activation([](const Attributes& call) { return Activation::clamp(call.number("cutoff"), 6); });
  declare_unary(
      registry, "lrelu", "x, times alpha where it is negative.",
      [](const Expr& x, const Call& call) { return select(x < 0, to_floating(x) * call.parameter("alpha"), x); })
      .attributes({scalar("alpha", 0.01)})
      .known_as(ops::leaky_relu)
      .as_activation([](const Attributes& call) { return Activation::leaky_relu(call.number("alpha")); });
  declare_unary(
      registry, "elu", "x where it is positive, and alpha (e^x - 1) elsewhere.",
      [](const Expr& x, const Call& call) { return select(x < 0, call.parameter("alpha") * expm1(min(x, 0)), x); })
      .attributes({scalar("alpha", 1)});
  declare_unary(registry, "selu", "The scaled exponential linear unit of Klambauer et al.", selu);
  declare_unary(registry, "softplus", "log(1 + e^x).", softplus);
}

void declare_squashers(Registry& registry) {
  declare_unary(registry, "sigmoid", "1 / (1 + e^-x).", sigmoid)
      .gradient(rules::sigmoid)
      .known_as(ops::sigmoid)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::Sigmoid}; });
  declare_unary(registry, "logsigmoid", "log(sigmoid(x)).", [](const Expr& x) { return -softplus(-to_floating(x)); });
  declare_unary(registry, "hardsigmoid", "0.2 x + 0.5, limited to the range from 0 to 1.", hard_sigmoid);
  declare_unary(registry, "hardtanh", "x, limited to the range from -1 to 1.",
                [](const Expr& x) { return within(to_floating(x), -1, 1); });
  declare_unary(registry, "softsign", "x / (1 + |x|).", [](const Expr& x) { return x / (1 + abs(to_floating(x))); });
}

void declare_gates(Registry& registry) {
  declare_unary(registry, "swish", "x sigmoid(x).", [](const Expr& x) { return gated(x, to_floating(x)); })
      .known_as(ops::swish)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::Swish}; });
  declare_unary(registry, "hard_swish", "x times x / 6 + 0.5, which is limited to the range from 0 to 1.", hard_swish)
      .known_as(ops::hard_swish)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::HardSwish}; });
  declare_unary(registry, "mish", "x tanh(softplus(x)).", [](const Expr& x) { return x * tanh(softplus(x)); });
  declare_unary(registry, "precise_gelu", "The approximation of gelu_erf by tanh.",
                [](const Expr& x) { return gelu_by_tanh(x, kGeluCubic); })
      .known_as(ops::gelu_tanh)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::GeluTanh}; });
  declare_unary(registry, "gelu_erf", "x times the standard normal distribution function of x.", gelu_by_erf)
      .known_as(ops::gelu_erf)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::GeluErf}; });
}

}  // namespace

Expr activated(const Activation& activation, const Expr& x) {
  const Expr low = Expr::parameter(double{activation.low});
  switch (activation.kind) {
    case Activation::Kind::None: break;
    case Activation::Kind::Clamp: return clamp(x, low, Expr::parameter(double{activation.high}));
    case Activation::Kind::LeakyRelu: return select(x < 0, x * low, x);
    case Activation::Kind::Sigmoid: return sigmoid(x);
    case Activation::Kind::Tanh: return tanh(x);
    case Activation::Kind::Swish: return gated(x, x);
    case Activation::Kind::HardSwish: return hard_swish(x);
    case Activation::Kind::GeluErf: return gelu_by_erf(x);
    case Activation::Kind::GeluTanh: return gelu_by_tanh(x, kGeluCubic);
  }
  return x;
}

void declare_activations(Registry& registry) {
  declare_rectifiers(registry);
  declare_squashers(registry);
  declare_gates(registry);
}

}  // namespace ndg::core

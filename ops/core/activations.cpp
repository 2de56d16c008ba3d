#include <numbers>

#include "ops/autodiff/rules.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

using enum LegacyType;
using helpers::Activation;

constexpr double kGeluCubic = 0.044715;

Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-to_floating(x))); }

Expr softplus(const Expr& input) {
  const Expr x = to_floating(input);
  return select(x > 0, x, 0) + log1p(exp(folded(x)));
}

// x sigmoid(y). The exponential never overflows, so the value and the slope keep their digits far into the tail.
Expr gated(const Expr& x, const Expr& y) {
  const Expr odds = exp(folded(y));
  return x * (select(y > 0, 1, odds) / (1 + odds));
}

// x (1 + tanh(sqrt(2 / pi) (x + cubic x^3))) / 2. That gate is a sigmoid, which loses nothing to cancellation.
Expr gelu_by_tanh(const Expr& input, double cubic) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Expr x = to_floating(input);
  return gated(x, x * (kScale + kScale * cubic * (x * x)));
}

// ND4J cubes each constant along with x here too, so this is 1e-4 away from the derivative of its function.
Expr nd4j_gelu_slope(const Expr& x) {
  const auto cubed = [&](double factor) { return (factor * x) * (factor * x) * (factor * x); };
  const Expr doubled = 2 * (0.797885 * x + cubed(0.0356774));
  const Expr odds = exp(folded(doubled));
  const Expr bump = select(odds == 0, 0, (0.398942 * x + cubed(0.0535161)) * 4 * odds / (1 + odds));
  return (select(doubled > 0, 1, odds) + bump) / (1 + odds);
}

Var nd4j_gelu_gradient(const Backward& at, size_t /*input*/) {
  return compute("nd4j_precise_gelu'", {at.x[0], at.dy[0]}, [](Terms& t) { return t[1] * nd4j_gelu_slope(t[0]); });
}

// Its slope at 0 is that of the left side, as in ND4J and PyTorch.
Expr selu(const Expr& x) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  return kScale * select(x > 0, x, kAlpha * expm1(folded(to_floating(x))));
}

Expr rational_tanh(const Expr& x) {
  const Expr y = to_floating(x) * (2.0 / 3);
  const Expr odds = y * y * (1 + 1.41645 * (y * y)) - folded(y);
  const Expr size = select(odds > 1, 1 - 1 / (1 + odds), odds / (1 + odds));
  return 1.7159 * select(y > 0, size, 0 - size);
}

// The bounds are tested on x, which no rounding has moved.
Expr hard_sigmoid(const Expr& x) { return select(x < -2.5, 0, select(x > 2.5, 1, 0.2 * x + 0.5)); }

// x + 3 is exact near -3, where x / 6 + 0.5 would cancel.
Expr hard_swish(const Expr& input) {
  const Expr x = to_floating(input);
  return select(x >= 3, x, x * (select(x <= -3, 0, x + 3) * (1.0 / 6)));
}

Var parametric_relu(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  Axes axes = call.integers("shared_axes");
  for (int64_t& axis : axes) axis = axis > 0 || axis <= -x[0].rank() ? axis : axis + x[0].rank() - 1;
  const AxisSet shared = checked_axes(axes, x[0].rank(), "shared_axes");
  Dims shape = x[0].shape();
  for (int64_t axis = 0; axis < x[0].rank(); ++axis) {
    if (axis == 0 || shared[axis]) shape[axis] = 1;
  }
  const bool fills_shape = product(shape) == product(x[1].shape());
  if (!fills_shape) call.expect_broadcast_to(1, x[0].shape());
  return compute("prelu", {x[0], fills_shape ? reshape(x[1], shape) : x[1]},
                 [](Terms& t) { return select(t[0] < 0, t[0] * t[1], t[0]); });
}

void declare_rectifiers(Registry& registry) {
  const auto scalar = [](const char* name, double value) { return attr::number(name, value).targ(0).or_input(1); };

  declare_unary(registry, "relu", "The larger of x and cutoff.",
                [](const Expr& x, const Call& call) { return max(x, call.parameter("cutoff")); })
      .attributes({scalar("cutoff", 0)})
      .gradient(rules::relu)
      .legacy(Scalar, 39)
      .as_activation(
          [](const Attributes& call) { return Activation::clamp(call.number("cutoff"), Activation::kInfinity); });
  declare_unary(registry, "relu6", "x, limited to the range from cutoff to 6.",
                [](const Expr& x, const Call& call) { return clamp(x, call.parameter("cutoff"), 6); })
      .attributes({scalar("cutoff", 0)})
      .gradient(rules::relu6)
      .legacy(Scalar, 40)
      .as_activation([](const Attributes& call) { return Activation::clamp(call.number("cutoff"), 6); });
  declare_unary(
      registry, "lrelu", "x, times alpha where it is negative.",
      [](const Expr& x, const Call& call) { return select(x < 0, to_floating(x) * call.parameter("alpha"), x); })
      .attributes({scalar("alpha", 0.01)})
      .also({"leakyrelu"})
      .legacy(Scalar, 35)
      .known_as(ops::leaky_relu)
      .as_activation([](const Attributes& call) { return Activation::leaky_relu(call.number("alpha")); });
  declare_unary(registry, "thresholdedrelu", "x where it is above cutoff, and 0 elsewhere.",
                [](const Expr& x, const Call& call) { return select(x <= call.parameter("cutoff"), 0, x); })
      .attributes({scalar("cutoff", 0)});
  declare_unary(
      registry, "elu", "x where it is positive, and alpha (e^x - 1) elsewhere.",
      [](const Expr& x, const Call& call) { return select(x < 0, call.parameter("alpha") * expm1(min(x, 0)), x); })
      .attributes({scalar("alpha", 1)});
  declare_unary(registry, "selu", "The scaled exponential linear unit of Klambauer et al.", selu)
      .legacy(TransformStrict, 42);
  declare_unary(registry, "softplus", "log(1 + e^x).", softplus).legacy(TransformStrict, 28);
  declare_unary(registry, "step", "1 where x is above cutoff, and 0 elsewhere.",
                [](const Expr& x, const Call& call) { return cast(x > call.parameter("cutoff"), x.dtype()); })
      .attributes({scalar("cutoff", 0)})
      .legacy(Scalar, 41);

  registry
      .declare("prelu",
               "x, times alpha where it is negative. alpha has an element for each of an example's, but is shared "
               "along shared_axes. As in ND4J, 0 there is the last axis, and -1 the one before it.")
      .inputs({{"x", TypeSet::Floating}, {"alpha", TypeSet::Floating}})
      .attributes({attr::integers("shared_axes", Axes()).iargs()})
      .composite(parametric_relu)
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{5}}}, {{"shared_axes", 2}});
  registry.declare("crelu", "relu(x) and then relu(-x), along the last axis.")
      .inputs({{"x", TypeSet::Floating}})
      .composite(
          [](const Inputs& x, const Call&) { return invoke("relu", {concat({x[0], invoke("neg", x.all)}, -1)}); })
      .sample({SampleInput{{3, 12}}});
}

void declare_squashers(Registry& registry) {
  declare_unary(registry, "sigmoid", "1 / (1 + e^-x).", sigmoid)
      .gradient(rules::sigmoid)
      .legacy(TransformStrict, 26)
      .known_as(ops::sigmoid)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::Sigmoid}; });
  declare_unary(registry, "logsigmoid", "log(sigmoid(x)).", [](const Expr& x) {
    return -softplus(-to_floating(x));
  }).legacy(TransformStrict, 49);
  declare_unary(registry, "hardsigmoid", "0.2 x + 0.5, limited to the range from 0 to 1.", hard_sigmoid)
      .also({"hard_sigmoid"})
      .legacy(TransformStrict, 36);
  declare_unary(registry, "hardtanh", "x, limited to the range from -1 to 1.", [](const Expr& x) {
    return within(to_floating(x), -1, 1);
  }).legacy(TransformStrict, 33);
  declare_unary(registry, "softsign", "x / (1 + |x|).", [](const Expr& x) {
    return x / (1 + abs(to_floating(x)));
  }).legacy(TransformStrict, 34);
  declare_unary(registry, "rationaltanh", "A rational approximation of 1.7159 tanh(2 x / 3).", rational_tanh)
      .also({"rational_tanh"})
      .legacy(TransformStrict, 37);
  declare_unary(registry, "rectifiedtanh", "tanh(x) where it is positive, and 0 elsewhere.",
                [](const Expr& x) { return select(x <= 0, 0, tanh(x)); })
      .also({"rectified_tanh"})
      .legacy(TransformStrict, 38);
}

void declare_gates(Registry& registry) {
  declare_unary(registry, "swish", "x sigmoid(x).", [](const Expr& x) { return gated(x, to_floating(x)); })
      .legacy(TransformStrict, 43)
      .known_as(ops::swish)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::Swish}; });
  declare_unary(registry, "hard_swish", "x times x / 6 + 0.5, which is limited to the range from 0 to 1.", hard_swish)
      .not_in_nd4j()
      .known_as(ops::hard_swish)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::HardSwish}; });
  declare_unary(registry, "mish", "x tanh(softplus(x)).", [](const Expr& x) {
    return x * tanh(softplus(x));
  }).legacy(TransformStrict, 57);
  declare_unary(registry, "gelu", "x sigmoid(1.702 x): ND4J's approximation of gelu_erf.", [](const Expr& x) {
    return gated(x, 1.702 * x);
  }).legacy(TransformStrict, 53);
  declare_unary(registry, "precise_gelu", "The approximation of gelu_erf by tanh.",
                [](const Expr& x) { return gelu_by_tanh(x, kGeluCubic); })
      .not_in_nd4j()
      .known_as(ops::gelu_tanh)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::GeluTanh}; });
  // The samples stay near 0, where ND4J's slope is the derivative to the precision of the generic tests.
  declare_unary(
      registry, "nd4j_precise_gelu",
      "ND4J's preciseGelu, with the slope that it trains by: precise_gelu with (0.044715 x)^3 for 0.044715 x^3.",
      [](const Expr& x) { return gelu_by_tanh(x, kGeluCubic * kGeluCubic * kGeluCubic); }, {0, 0.05})
      .gradient(nd4j_gelu_gradient)
      .legacy(TransformStrict, 55);
  declare_unary(
      registry, "gelu_erf", "x times the standard normal distribution function of x.",
      [](const Expr& x) { return 0.5 * x * Formula::apply(Primitive::Erfc, {x * (-1 / std::numbers::sqrt2)}); })
      .not_in_nd4j()
      .known_as(ops::gelu_erf)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::GeluErf}; });
}

}  // namespace

void declare_activations(Registry& registry) {
  declare_rectifiers(registry);
  declare_squashers(registry);
  declare_gates(registry);
}

}  // namespace ndg::core

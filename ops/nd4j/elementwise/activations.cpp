// ND4J's own activations, and its derivatives of activations.
#include "ops/autodiff/gradient_ops.h"
#include "ops/compose.h"
#include "ops/core/gelu.h"
#include "ops/elementwise.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

using enum LegacyType;

// `parameter` is what the forward op calls this one's scalar, if there is one.
OpDecl& declare_derivative(Registry& registry, const std::string& forward, const char* parameter = nullptr) {
  return registry.declare(forward + "_derivative", fmt::format("The derivative of {} at x.", forward))
      .inputs({{"x", TypeSet::Floating}})
      .composite([=](const Inputs& x, const Call& call) {
        const OpDecl& op = Registry::get().at(forward);
        Attributes attributes(op.attribute_specs);
        if (parameter != nullptr) attributes.set(attributes.index_of(parameter), call.get("scalar"));
        return x.builder.call(gradient_of(op, {true}, 1), {x[0], full(x.builder, x[0].type(), 1)}, attributes);
      })
      .sample({SampleInput{{3, 12}, -1.4, 1.4}});
}

// ND4J's older gradient graphs hold these numbered ops.
void declare_derivatives(Registry& registry) {
  for (const auto& [forward, number] : std::initializer_list<std::pair<const char*, int>>{{"tanh", 4},
                                                                                          {"hardtanh", 5},
                                                                                          {"sigmoid", 6},
                                                                                          {"softsign", 7},
                                                                                          {"tan", 8},
                                                                                          {"selu", 9},
                                                                                          {"hardsigmoid", 10},
                                                                                          {"rationaltanh", 11},
                                                                                          {"rectifiedtanh", 12},
                                                                                          {"swish", 13},
                                                                                          {"cube", 21},
                                                                                          {"gelu", 54},
                                                                                          {"nd4j_precise_gelu", 56},
                                                                                          {"mish", 58}})
    declare_derivative(registry, forward).legacy(TransformStrict, number);
  declare_derivative(registry, "precise_gelu").not_in_nd4j();
  declare_derivative(registry, "pow", "scalar").legacy(Scalar, 32).attributes({attr::number("scalar", 2).targ(0)});
  declare_derivative(registry, "lrelu", "alpha").legacy(Scalar, 36).attributes({attr::number("scalar", 0.01).targ(0)});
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

Expr rational_tanh(const Expr& x) {
  const Expr y = to_floating(x) * (2.0 / 3);
  const Expr odds = y * y * (1 + 1.41645 * (y * y)) - folded(y);
  const Expr size = select(odds > 1, 1 - 1 / (1 + odds), odds / (1 + odds));
  return 1.7159 * select(y > 0, size, 0 - size);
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
  declare_unary(registry, "thresholdedrelu", "x where it is above cutoff, and 0 elsewhere.",
                [](const Expr& x, const Call& call) { return select(x <= call.parameter("cutoff"), 0, x); })
      .attributes({attr::number("cutoff", 0).targ(0).or_input(1)});
  declare_unary(registry, "step", "1 where x is above cutoff, and 0 elsewhere.",
                [](const Expr& x, const Call& call) { return cast(x > call.parameter("cutoff"), x.dtype()); })
      .attributes({attr::number("cutoff", 0).targ(0).or_input(1)})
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

void declare_approximations(Registry& registry) {
  declare_unary(registry, "rationaltanh", "A rational approximation of 1.7159 tanh(2 x / 3).", rational_tanh)
      .also({"rational_tanh"})
      .legacy(TransformStrict, 37);
  declare_unary(registry, "rectifiedtanh", "tanh(x) where it is positive, and 0 elsewhere.",
                [](const Expr& x) { return select(x <= 0, 0, tanh(x)); })
      .also({"rectified_tanh"})
      .legacy(TransformStrict, 38);
  declare_unary(registry, "gelu", "x sigmoid(1.702 x): ND4J's approximation of gelu_erf.", [](const Expr& x) {
    return gated(x, 1.702 * x);
  }).legacy(TransformStrict, 53);
  // The samples stay near 0, where ND4J's slope is the derivative to the precision of the generic tests.
  declare_unary(
      registry, "nd4j_precise_gelu",
      "ND4J's preciseGelu, with the slope that it trains by: precise_gelu with (0.044715 x)^3 for 0.044715 x^3.",
      [](const Expr& x) { return gelu_by_tanh(x, kGeluCubic * kGeluCubic * kGeluCubic); }, {0, 0.05})
      .gradient(nd4j_gelu_gradient)
      .legacy(TransformStrict, 55);
}

}  // namespace

void declare_nd4j_activations(Registry& registry) {
  declare_derivatives(registry);
  declare_rectifiers(registry);
  declare_approximations(registry);
}

}  // namespace ndg::core

// At a kink, each activation has PyTorch's slope, where one derived from a min or a max would be half way between.
#include <cmath>

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// The result has the input's type.
template <typename Formula>
OpDecl& declare_activation(Registry& registry, const char* name, const char* doc,
                           std::initializer_list<AttributeSpec> attributes, Formula formula) {
  return declare(registry, name, doc, "X", attributes)
      .composite(
          [formula](const Inputs& x, const Call& call) { return cast(formula(widened(x[0]), call), x[0].dtype()); })
      .sample({floats({3, 5})});
}

// An activation that no pass looks for needs no core op, and is written as a formula.
template <typename Formula>
void declare_expression(Registry& registry, const char* name, const char* doc,
                        std::initializer_list<AttributeSpec> attributes, Formula formula) {
  declare(registry, name, doc, "X", attributes)
      .expression([formula](Terms& x, const Call& call) {
        return cast(formula(cast(x[0], compute_type(x[0].dtype())), call), x[0].dtype());
      })
      .sample({floats({3, 5})});
}

Var gradient_where(const Var& condition, const Var& dy) { return select(condition, dy, number_like(dy, 0)); }

Expr exponential_below_zero(const Expr& x, const Expr& alpha, const Expr& width) {
  return select(x > 0, x, alpha * expm1(select(x > 0, 0, to_floating(x)) / width));
}

// Returns x - amount, which for integers is cut toward zero without passing through a float.
Expr less_by(const Expr& x, double amount) {
  if (is_floating(x.dtype())) return x - Expr::parameter(amount);
  const double whole = std::trunc(amount);
  const Expr size = Expr::parameter(Scalar(std::abs(whole)).to_int64());
  const Expr rest = whole < 0 ? x + size : x - size;
  if (amount == whole) return rest;
  return amount > whole ? select(rest > 0, rest - 1, rest) : select(rest < 0, rest + 1, rest);
}

Expr shrink(const Expr& x, const Call& call) {
  const Expr real = is_floating(x.dtype()) ? x : cast(x, DType::Float64);
  const double bias = call.number("bias");
  return select(real < Expr::parameter(-call.number("lambd")), less_by(x, -bias),
                select(real > call.parameter("lambd"), less_by(x, bias), 0));
}

Var gelu(const Var& x, const Call& call) {
  return invoke(call.choice("approximate", {"none", "tanh"}) == 0 ? "gelu_erf" : "precise_gelu", {x});
}

Var swish(const Var& x, const Call& call) {
  if (call.number("alpha") == 1) return invoke("swish", {x});
  return x * invoke("sigmoid", {x * call.scalar("alpha")});
}

Var ramp(const Var& x, const Call& call) { return x * call.scalar("alpha") + call.scalar("beta"); }

Var hard_sigmoid_gradient(const Backward& at, size_t /*input*/) {
  const Var is_rising =
      compute("is rising", {ramp(widened(at.x[0]), at.call)}, [](Terms& t) { return (t[0] > 0) & (t[0] < 1); });
  return gradient_where(is_rising, at.dy[0] * at.call.scalar("alpha"));
}

Var hard_swish_gradient(const Backward& at, size_t /*input*/) {
  return compute("hard swish gradient", {widened(at.x[0]), at.dy[0]},
                 [](Terms& t) { return select(t[0] <= -3, 0, select(t[0] >= 3, t[1], t[1] * (t[0] / 3 + 0.5))); });
}

Var leaky_relu_gradient(const Backward& at, size_t /*input*/) {
  return select(with_scalar("greaterthan_scalar", at.x[0], 0), at.dy[0], at.dy[0] * at.call.scalar("alpha"));
}

// Before opset 7, a vector had a slope for each channel.
Var parametric_relu(const Inputs& x, const Call& call) {
  const bool is_by_channel =
      call.integer("opset") < 7 && x[0].rank() > 2 && x[1].rank() == 1 && x[1].size(0) == x[0].size(1);
  return select(with_scalar("greaterthan_scalar", x[0], 0), x[0],
                x[0] * (is_by_channel ? along_axis(x[1], 1, x[0].rank()) : x[1]));
}

enum ClipInput : size_t { Clipped, Low, High };

// A bound is an input, or before opset 11 an attribute, or absent.
Var bound_of(const Vars& x, const Call& call, ClipInput which) {
  const char* name = which == Low ? "min" : "max";
  if (call.has_input(which)) return reshape(x[which], {});
  return call.has(name) ? number_like(x[Clipped], call.scalar(name)) : Var();
}

Var clip(const Inputs& x, const Call& call) {
  Var result = x[Clipped];
  if (const Var low = bound_of(x.all, call, Low)) result = invoke("maximum", {result, low});
  if (const Var high = bound_of(x.all, call, High)) result = invoke("minimum", {result, high});
  return result;
}

// An element that equals a bound counts as clipped.
Var clip_gradient(const Backward& at, size_t input) {
  const auto or_infinite = [&](ClipInput which, Scalar infinity) {
    const Var given = bound_of(at.x, at.call, which);
    return given ? given : number_like(at.x[Clipped], infinity);
  };
  const DType dtype = at.x[Clipped].dtype();
  const Vars sources =
      compute("source of clipped",
              {at.x[Clipped], or_infinite(Low, Scalar::lowest(dtype)), or_infinite(High, Scalar::highest(dtype))},
              [](Terms& t) {
                return Exprs{(t[0] > t[1]) & (t[0] < t[2]), (t[0] <= t[1]) & (t[1] < t[2]), max(t[0], t[1]) >= t[2]};
              });
  const Var gradient = gradient_where(sources.at(input), at.dy[0]);
  return input == Clipped ? gradient : reshape(sum_all(gradient), at.x[input].shape());
}

AttributeSpec alpha(double value) { return attr::number("alpha", value); }

void declare_rectifiers(Registry& registry) {
  declare_expression(registry, "Celu", "x above 0, and alpha (exp(x / alpha) - 1) elsewhere.", {alpha(1)},
                     [](const Expr& x, const Call& call) {
                       return exponential_below_zero(x, call.parameter("alpha"), call.parameter("alpha"));
                     });
  declare_expression(
      registry, "Elu", "x above 0, and alpha (exp(x) - 1) elsewhere.", {alpha(1)},
      [](const Expr& x, const Call& call) { return exponential_below_zero(x, call.parameter("alpha"), 1); });
  declare_expression(registry, "Selu", "Elu, times gamma.",
                     {alpha(1.6732632423543772), attr::number("gamma", 1.0507009873554805)},
                     [](const Expr& x, const Call& call) {
                       return exponential_below_zero(x, call.parameter("alpha"), 1) * call.parameter("gamma");
                     });
  declare_expression(registry, "Shrink",
                     "x moved toward 0 by bias where its magnitude is above lambd, and 0 elsewhere.",
                     {attr::number("bias", 0.0), attr::number("lambd", 0.5)}, shrink);
  declare_expression(registry, "ThresholdedRelu", "x above alpha, and 0 elsewhere.", {alpha(1)},
                     [](const Expr& x, const Call& call) { return select(x > call.parameter("alpha"), x, 0); });
  declare_activation(
      registry, "LeakyRelu", "x above 0, and alpha x elsewhere.", {alpha(0.01)},
      [](const Var& x, const Call& call) { return invoke("lrelu", {x}, {{"alpha", call.get("alpha")}}); })
      .gradient(leaky_relu_gradient);
  declare(registry, "PRelu", "x above 0, and x times a broadcast slope elsewhere.", "X slope",
          {attr::integer("opset", kNewestOpset)})
      .composite(parametric_relu)
      .sample({floats({3, 5}), floats({5})});
  declare(registry, "Clip", "Limits each element to a range.", "input min? max?",
          {attr::number("min").optional(), attr::number("max").optional()})
      .composite(clip)
      .gradient(clip_gradient)
      .sample({floats({3, 5}), floats({}, -2, -1), floats({}, 1, 2)});
}

void declare_gates(Registry& registry) {
  declare_activation(registry, "Gelu", "x times the normal distribution function of x, exact or by tanh.",
                     {attr::text("approximate", "none")}, gelu);
  declare_activation(
      registry, "HardSigmoid", "alpha x + beta, limited to 0 to 1.", {alpha(0.2), attr::number("beta", 0.5)},
      [](const Var& x, const Call& call) { return invoke("clipbyvalue", {ramp(x, call)}, {{"low", 0}, {"high", 1}}); })
      .gradient(hard_sigmoid_gradient);
  declare(registry, "HardSwish", "x times x / 6 + 0.5, where the second factor is limited to 0 to 1.", "X")
      .composite([](const Inputs& x, const Call&) { return cast(invoke("hard_swish", x.all), x[0].dtype()); })
      .gradient(hard_swish_gradient)
      .sample({floats({3, 5})});
  declare_activation(registry, "Swish", "x times the sigmoid of alpha x.", {alpha(1)}, swish);

  const auto gated = [](Var (*gate)(const Var&, const Call&)) {
    return [gate](const Inputs& x, const Call& call) {
      call.expect_shape(1, x[0].shape());
      return cast(gate(widened(x[0]), call) * x[1], x[0].dtype());
    };
  };
  declare(registry, "GeGLU", "Gelu of A, times B.", "A B", {attr::text("approximate", "none")})
      .composite(gated(gelu))
      .sample({floats({3, 5}), floats({3, 5})});
  declare(registry, "SwiGLU", "Swish of A, times B.", "A B", {alpha(1)})
      .composite(gated(swish))
      .sample({floats({3, 5}), floats({3, 5})});
}

}  // namespace

void declare_activations(Registry& registry) {
  declare_rectifiers(registry);
  declare_gates(registry);
}

}  // namespace ndg::core::onnx

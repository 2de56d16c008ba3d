#include "formats/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

using Names = std::initializer_list<std::pair<const char*, const char*>>;

// The result has the input's type.
template <typename Formula>
void declare_activation(Registry& ops, const char* name, std::initializer_list<AttributeSpec> attributes,
                        Formula formula) {
  declare(ops, name, "X", attributes).composite([formula](const Inputs& x, const Call& call) {
    return cast(formula(widened(x[0]), call), x[0].dtype());
  });
}

Var with_scalar(const char* op, const Var& x, Scalar scalar) { return invoke(op, {x}, {{"scalar", scalar}}); }

Var gelu(const Var& x, const Call& call) {
  return invoke(call.choice("approximate", {"none", "tanh"}) == 0 ? "gelu_erf" : "precise_gelu", {x});
}

Var swish(const Var& x, const Call& call) {
  if (call.number("alpha") == 1) return invoke("swish", {x});
  return x * invoke("sigmoid", {x * call.scalar("alpha")});
}

void declare_renamed(Registry& ops) {
  for (const auto& [name, core] : Names{{"Abs", "abs"},           {"Acos", "acos"},
                                        {"Acosh", "acosh"},       {"Asin", "asin"},
                                        {"Asinh", "asinh"},       {"Atan", "atan"},
                                        {"Atanh", "atanh"},       {"BitwiseNot", "toggle_bits"},
                                        {"Ceil", "ceil"},         {"Cos", "cos"},
                                        {"Cosh", "cosh"},         {"Erf", "erf"},
                                        {"Exp", "exp"},           {"Expm1", "expm1"},
                                        {"Floor", "floor"},       {"HardSwish", "hard_swish"},
                                        {"Log", "log"},           {"Log1p", "log1p"},
                                        {"Mish", "mish"},         {"Neg", "neg"},
                                        {"Not", "boolean_not"},   {"Reciprocal", "reciprocal"},
                                        {"Relu", "relu"},         {"Round", "rint"},
                                        {"Sigmoid", "sigmoid"},   {"Sign", "sign"},
                                        {"Sin", "sin"},           {"Sinh", "sinh"},
                                        {"Softplus", "softplus"}, {"Softsign", "softsign"},
                                        {"Sqrt", "sqrt"},         {"Tan", "tan"},
                                        {"Tanh", "tanh"}}) {
    declare(ops, name, "X").composite([core](const Inputs& x, const Call&) {
      return cast(invoke(core, x.all), x[0].dtype());
    });
  }
  for (const auto& [name, core] : Names{{"Add", "add"},
                                        {"And", "boolean_and"},
                                        {"BitwiseAnd", "bitwise_and"},
                                        {"BitwiseOr", "bitwise_or"},
                                        {"BitwiseXor", "bitwise_xor"},
                                        {"Div", "divide"},
                                        {"Equal", "equals"},
                                        {"Greater", "greater"},
                                        {"GreaterOrEqual", "greater_equal"},
                                        {"Less", "less"},
                                        {"LessOrEqual", "less_equal"},
                                        {"Mul", "multiply"},
                                        {"Or", "boolean_or"},
                                        {"Sub", "subtract"},
                                        {"Xor", "boolean_xor"}}) {
    declare(ops, name, "A B").composite([core](const Inputs& x, const Call&) { return invoke(core, x.all); });
  }
  for (const auto& [name, core] : Names{{"Max", "maximum"}, {"Min", "minimum"}, {"Sum", "add"}, {"Mean", "add"}}) {
    const bool averages = std::string_view(name) == "Mean";
    declare(ops, name, "data...").composite([core, averages](const Inputs& x, const Call&) {
      Var result = x[0];
      for (size_t i = 1; i < x.all.size(); ++i) result = invoke(core, {result, x[i]});
      return averages ? with_scalar("div_scalar", result, x.all.size()) : result;
    });
  }
}

void declare_activations(Registry& ops) {
  const auto alpha = [](double value) { return attr::number("alpha", value); };
  declare_activation(ops, "Celu", {alpha(1)}, [](const Var& x, const Call& call) {
    const Var below = invoke("expm1", {with_scalar("div_scalar", x, call.scalar("alpha"))}) * call.scalar("alpha");
    return invoke("relu", {x}) + with_scalar("scalar_min", below, 0);
  });
  declare_activation(ops, "Elu", {alpha(1)},
                     [](const Var& x, const Call& call) { return invoke("elu", {x}, {{"alpha", call.get("alpha")}}); });
  declare_activation(ops, "Gelu", {attr::text("approximate", "none")}, gelu);
  declare_activation(ops, "HardSigmoid", {alpha(0.2), attr::number("beta", 0.5)}, [](const Var& x, const Call& call) {
    return invoke("clipbyvalue", {x * call.scalar("alpha") + call.scalar("beta")}, {{"low", 0}, {"high", 1}});
  });
  declare_activation(ops, "LeakyRelu", {alpha(0.01)}, [](const Var& x, const Call& call) {
    return invoke("lrelu", {x}, {{"alpha", call.get("alpha")}});
  });
  declare_activation(ops, "Selu", {alpha(1.6732632423543772), attr::number("gamma", 1.0507009873554805)},
                     [](const Var& x, const Call& call) {
                       return invoke("elu", {x}, {{"alpha", call.get("alpha")}}) * call.scalar("gamma");
                     });
  declare_activation(ops, "Shrink", {attr::number("bias", 0.0), attr::number("lambd", 0.5)},
                     [](const Var& x, const Call& call) {
                       const Var shrunk = x - invoke("sign", {x}) * call.scalar("bias");
                       return select(with_scalar("greaterthan_scalar", invoke("abs", {x}), call.scalar("lambd")),
                                     shrunk, number_like(shrunk, 0));
                     });
  declare_activation(ops, "Swish", {alpha(1)}, swish);
  declare_activation(ops, "ThresholdedRelu", {alpha(1)}, [](const Var& x, const Call& call) {
    return invoke("thresholdedrelu", {x}, {{"cutoff", call.get("alpha")}});
  });

  const auto gated = [](Var (*gate)(const Var&, const Call&)) {
    return [gate](const Inputs& x, const Call& call) {
      call.expect_shape(1, x[0].shape());
      return cast(gate(widened(x[0]), call) * x[1], x[0].dtype());
    };
  };
  declare(ops, "GeGLU", "A B", {attr::text("approximate", "none")}).composite(gated(gelu));
  declare(ops, "SwiGLU", "A B", {alpha(1)}).composite(gated(swish));
  declare(ops, "PRelu", "X slope").composite([](const Inputs& x, const Call&) {
    return select(with_scalar("lessthan_scalar", x[0], 0), x[0] * x[1], x[0]);
  });
}

Var clip(const Inputs& x, const Call& call) {
  Var result = x[0];
  if (x[1]) result = invoke("maximum", {result, reshape(x[1], {})});
  if (x[2]) result = invoke("minimum", {result, reshape(x[2], {})});
  if (call.has("min")) result = with_scalar("max_scalar", result, call.scalar("min"));
  if (call.has("max")) result = with_scalar("scalar_min", result, call.scalar("max"));
  return result;
}

Var is_infinite(const Inputs& x, const Call& call) {
  const Var infinite = invoke("isinf", {x[0]});
  if (call.flag("detect_negative") == call.flag("detect_positive"))
    return call.flag("detect_positive") ? infinite : full(x.builder, infinite.type(), 0);
  return invoke(
      "boolean_and",
      {infinite, with_scalar(call.flag("detect_positive") ? "greaterthan_scalar" : "lessthan_scalar", x[0], 0)});
}

}  // namespace

void declare_elementwise(Registry& ops) {
  declare_renamed(ops);
  declare_activations(ops);
  declare(ops, "Clip", "input min? max?", {attr::number("min").optional(), attr::number("max").optional()})
      .composite(clip);
  declare(ops, "IsInf", "X", {attr::flag("detect_negative", true), attr::flag("detect_positive", true)})
      .composite(is_infinite);
  declare(ops, "IsNaN", "X").composite([](const Inputs& x, const Call&) { return invoke("isnan", x.all); });
  declare(ops, "Where", "condition X Y").composite([](const Inputs& x, const Call&) {
    return select(x[0], x[1], x[2]);
  });
  declare(ops, "Pow", "X Y").composite([](const Inputs& x, const Call&) {
    const bool is_real = is_floating(x[0].dtype());
    const Var base = is_real || !is_floating(x[1].dtype()) ? widened(x[0]) : cast(x[0], DType::Float64);
    return cast(invoke("Pow", {base, cast(x[1], base.dtype())}), x[0].dtype());
  });
  declare(ops, "Mod", "A B", {attr::flag("fmod")}).composite([](const Inputs& x, const Call& call) {
    return invoke(call.flag("fmod") ? "fmod" : "floormod", x.all);
  });
  declare(ops, "BitShift", "X Y", {attr::text("direction")}).composite([](const Inputs& x, const Call& call) {
    return invoke(call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? "shift_bits" : "rshift_bits", x.all);
  });

  // The two concern only the 8-bit floating types.
  const std::initializer_list<AttributeSpec> rounding = {attr::flag("saturate", true), attr::text("round_mode", "up")};
  declare(ops, "Cast", "input", rounding)
      .attributes({attr::dtype("to")})
      .composite([](const Inputs& x, const Call& call) { return cast(x[0], call.dtype("to")); });
  declare(ops, "CastLike", "input target_type", rounding).composite([](const Inputs& x, const Call&) {
    return cast(x[0], x[1].dtype());
  });
}

}  // namespace ndg::core::onnx

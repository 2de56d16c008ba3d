#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

using Names = std::initializer_list<std::pair<const char*, const char*>>;

void declare_renamed(Registry& registry) {
  for (const auto& [name, core] : Names{{"Abs", "abs"},
                                        {"Acos", "acos"},
                                        {"Acosh", "acosh"},
                                        {"Asin", "asin"},
                                        {"Asinh", "asinh"},
                                        {"Atan", "atan"},
                                        {"Atanh", "atanh"},
                                        {"BitwiseNot", "toggle_bits"},
                                        {"Ceil", "ceil"},
                                        {"Cos", "cos"},
                                        {"Cosh", "cosh"},
                                        {"Erf", "erf"},
                                        {"Exp", "exp"},
                                        {"Expm1", "expm1"},
                                        {"Floor", "floor"},
                                        {"Log", "log"},
                                        {"Log1p", "log1p"},
                                        {"Mish", "mish"},
                                        {"Neg", "neg"},
                                        {"Not", "boolean_not"},
                                        {"Reciprocal", "reciprocal"},
                                        {"Relu", "relu"},
                                        {"Round", "rint"},
                                        {"Sigmoid", "sigmoid"},
                                        {"Sign", "sign"},
                                        {"Sin", "sin"},
                                        {"Sinh", "sinh"},
                                        {"Softplus", "softplus"},
                                        {"Softsign", "softsign"},
                                        {"Sqrt", "sqrt"},
                                        {"Tan", "tan"},
                                        {"Tanh", "tanh"}}) {
    declare(registry, name, "X").composite([core](const Inputs& x, const Call&) {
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
    declare(registry, name, "A B").composite([core](const Inputs& x, const Call&) { return invoke(core, x.all); });
  }
  for (const auto& [name, core] : Names{{"Max", "maximum"}, {"Min", "minimum"}, {"Sum", "add"}, {"Mean", "add"}}) {
    const bool averages = std::string_view(name) == "Mean";
    declare(registry, name, "data...").composite([core, averages](const Inputs& x, const Call&) {
      Var result = x[0];
      for (size_t i = 1; i < x.all.size(); ++i) result = invoke(core, {result, x[i]});
      return averages ? with_scalar("div_scalar", result, x.all.size()) : result;
    });
  }
}

// A whole exponent of an integer needs no float, which would round a large power.
Var power(const Inputs& x, const Call& /*call*/) {
  const Var base = widened(x[0]);
  Var result = invoke("Pow", {base, cast(x[1], base.dtype())});
  if (!is_floating(base.dtype()) && is_floating(x[1].dtype())) {
    const Var real = invoke("Pow", {cast(base, DType::Float64), cast(x[1], DType::Float64)});
    result = select(invoke("equals", {x[1], invoke("floor", {x[1]})}), result, cast(real, base.dtype()));
  }
  return cast(result, x[0].dtype());
}

// B, shaped so that its axes meet those of A from `axis` on.
Var align(const Inputs& x, const Call& call) {
  if (product(x[1].shape()) == 1) return reshape(x[1], {});
  const int64_t later_axes = x[0].rank() - checked_axis(call.integer("axis"), x[0].rank()) - x[1].rank();
  require(later_axes >= 0, "input 'B': the shape {} does not fit in {} from axis {}", x[1].shape(), x[0].shape(),
          call.integer("axis"));
  return reshape(x[1], joined(x[1].shape(), Dims(later_axes, 1)));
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

void declare_elementwise(Registry& registry) {
  declare_renamed(registry);
  declare(registry, "(align)", "A B", {attr::integer("axis")}).composite(align);
  declare(registry, "IsInf", "X", {attr::flag("detect_negative", true), attr::flag("detect_positive", true)})
      .composite(is_infinite);
  declare(registry, "IsNaN", "X").composite([](const Inputs& x, const Call&) { return invoke("isnan", x.all); });
  declare(registry, "Where", "condition X Y").composite([](const Inputs& x, const Call&) {
    return select(x[0], x[1], x[2]);
  });
  declare(registry, "Pow", "X Y").composite(power);
  declare(registry, "Mod", "A B", {attr::flag("fmod")}).composite([](const Inputs& x, const Call& call) {
    return invoke(call.flag("fmod") ? "fmod" : "floormod", x.all);
  });
  declare(registry, "BitShift", "X Y", {attr::text("direction")}).composite([](const Inputs& x, const Call& call) {
    return invoke(call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? "shift_bits" : "rshift_bits", x.all);
  });

  // The two concern only the 8-bit floating types.
  const std::initializer_list<AttributeSpec> rounding = {attr::flag("saturate", true), attr::text("round_mode", "up")};
  declare(registry, "Cast", "input", rounding)
      .attributes({attr::dtype("to")})
      .composite([](const Inputs& x, const Call& call) { return cast(x[0], call.dtype("to")); });
  declare(registry, "CastLike", "input target_type", rounding).composite([](const Inputs& x, const Call&) {
    return cast(x[0], x[1].dtype());
  });
}

}  // namespace ndg::core::onnx

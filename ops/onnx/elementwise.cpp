#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// An ONNX op that is a core op under another name.
struct Renamed {
  const char* name;
  const char* core;
  const char* doc;
  SampleRange range = SampleRange::Reals;
};

constexpr auto kUnary = std::to_array<Renamed>({
    {"Abs", "abs", "The magnitude of x."},
    {"Acos", "acos", "The inverse cosine of x.", SampleRange::WithinOne},
    {"Acosh", "acosh", "The inverse hyperbolic cosine of x.", SampleRange::AboveOne},
    {"Asin", "asin", "The inverse sine of x.", SampleRange::WithinOne},
    {"Asinh", "asinh", "The inverse hyperbolic sine of x."},
    {"Atan", "atan", "The inverse tangent of x."},
    {"Atanh", "atanh", "The inverse hyperbolic tangent of x.", SampleRange::WithinOne},
    {"BitwiseNot", "toggle_bits", "Inverts every bit.", SampleRange::Integers},
    {"Ceil", "ceil", "Rounds up."},
    {"Cos", "cos", "The cosine of x."},
    {"Cosh", "cosh", "The hyperbolic cosine of x."},
    {"Erf", "erf", "The error function of x."},
    {"Exp", "exp", "e to the power x."},
    {"Expm1", "expm1", "exp(x) - 1, accurate near 0."},
    {"Floor", "floor", "Rounds down."},
    {"Log", "log", "The natural logarithm of x.", SampleRange::AboveOne},
    {"Log1p", "log1p", "log(1 + x), accurate near 0.", SampleRange::WithinOne},
    {"Mish", "mish", "x tanh(softplus(x))."},
    {"Neg", "neg", "-x."},
    {"Not", "boolean_not", "Logical negation.", SampleRange::Booleans},
    {"Reciprocal", "reciprocal", "1 / x.", SampleRange::AboveOne},
    {"Relu", "relu", "max(x, 0)."},
    {"Round", "rint", "Rounds to the nearest whole number, and ties to the even one."},
    {"Sigmoid", "sigmoid", "1 / (1 + exp(-x))."},
    {"Sign", "sign", "-1, 0 or 1, as x is below, at or above 0."},
    {"Sin", "sin", "The sine of x."},
    {"Sinh", "sinh", "The hyperbolic sine of x."},
    {"Softplus", "softplus", "log(1 + exp(x))."},
    {"Softsign", "softsign", "x / (1 + |x|)."},
    {"Sqrt", "sqrt", "The square root of x.", SampleRange::AboveOne},
    {"Tan", "tan", "The tangent of x.", SampleRange::WithinOne},
    {"Tanh", "tanh", "The hyperbolic tangent of x."},
});

constexpr auto kBinary = std::to_array<Renamed>({
    {"Add", "add", "A + B."},
    {"And", "boolean_and", "Whether both are true.", SampleRange::Booleans},
    {"BitwiseAnd", "bitwise_and", "The bits that are set in both.", SampleRange::Integers},
    {"BitwiseOr", "bitwise_or", "The bits that are set in either.", SampleRange::Integers},
    {"BitwiseXor", "bitwise_xor", "The bits that are set in just one.", SampleRange::Integers},
    {"Div", "divide", "A / B, which for integers is cut toward zero.", SampleRange::AboveOne},
    {"Greater", "greater", "Whether A > B."},
    {"GreaterOrEqual", "greater_equal", "Whether A >= B."},
    {"Less", "less", "Whether A < B."},
    {"LessOrEqual", "less_equal", "Whether A <= B."},
    {"Mul", "multiply", "A times B."},
    {"Or", "boolean_or", "Whether either is true.", SampleRange::Booleans},
    {"Sub", "subtract", "A - B."},
    {"Xor", "boolean_xor", "Whether just one is true.", SampleRange::Booleans},
});

constexpr auto kVariadic = std::to_array<Renamed>({
    {"Max", "maximum", "The max of the inputs, element by element."},
    {"Min", "minimum", "The min of the inputs, element by element."},
    {"Sum", "add", "The sum of the inputs, element by element."},
    {"Mean", "add", "The mean of the inputs, element by element."},
});

void declare_renamed(Registry& registry) {
  for (const auto& [name, core, doc, range] : kUnary) {
    declare(registry, name, doc, "X")
        .composite([core](const Inputs& x, const Call&) { return cast(invoke(core, x.all), x[0].dtype()); })
        .sample({drawn_from(range, {3, 5})});
  }
  for (const auto& [name, core, doc, range] : kBinary) {
    declare(registry, name, doc, "A B")
        .composite([core](const Inputs& x, const Call&) { return invoke(core, x.all); })
        .sample({drawn_from(range, {3, 5}), drawn_from(range, {5})});
  }
  for (const auto& [name, core, doc, range] : kVariadic) {
    const bool averages = std::string_view(name) == "Mean";
    declare(registry, name, doc, "data...")
        .composite([core, averages](const Inputs& x, const Call&) {
          Var result = x[0];
          for (size_t i = 1; i < x.all.size(); ++i) result = invoke(core, {result, x[i]});
          return averages ? with_scalar("div_scalar", result, x.all.size()) : result;
        })
        .sample({drawn_from(range, {3, 5}), drawn_from(range, {5}), drawn_from(range, {3, 1})});
  }
}

// A whole exponent of an integer needs no float, which would round a large power.
Var power(const Inputs& x, const Call& /*call*/) {
  // A cast back to a half type would round the power where a plan can keep it wide.
  if (is_floating(x[0].dtype()) && x[1].dtype() == x[0].dtype()) return invoke("Pow", x.all);
  const Var base = widened(x[0]);
  Var result = invoke("Pow", {base, cast(x[1], base.dtype())});
  if (!is_floating(base.dtype()) && is_floating(x[1].dtype())) {
    const Var real = invoke("Pow", {cast(base, DType::Float64), cast(x[1], DType::Float64)});
    result = select(invoke("equals", {x[1], invoke("floor", {x[1]})}), result, cast(real, base.dtype()));
  }
  return cast(result, x[0].dtype());
}

// Returns B, shaped so that its axes meet those of A from `axis` on.
Var align(const Inputs& x, const Call& call) {
  if (product(x[1].shape()) == 1) return reshape(x[1], {});
  const int64_t later_axes = x[0].rank() - checked_axis(call.integer("axis"), x[0].rank()) - x[1].rank();
  require(later_axes >= 0, "input 'B': the shape {} does not fit in {} from axis {}", x[1].shape(), x[0].shape(),
          call.integer("axis"));
  return reshape(x[1], joined(x[1].shape(), Dims(later_axes, 1)));
}

Var equal(const Inputs& x, const Call& /*call*/) {
  if (x[0].dtype() != DType::Utf8) return invoke("equals", x.all);
  const Var ranks = invoke_onnx(x.builder, "(rank texts)", {concat({flat(x[0]), flat(x[1])}, 0)});
  const auto part = [&](const Dim& start, const Dims& shape) {
    return reshape(narrow(ranks, 0, start, product(shape)), shape);
  };
  return invoke("equals", {part(0, x[0].shape()), part(product(x[0].shape()), x[1].shape())});
}

Var computable(const Var& x) { return is_storage_only(x.dtype()) ? widened(x) : x; }

Var is_infinite(const Inputs& x, const Call& call) {
  const Var infinite = invoke("isinf", {computable(x[0])});
  if (call.flag("detect_negative") == call.flag("detect_positive"))
    return call.flag("detect_positive") ? infinite : full(x.builder, infinite.type(), 0);
  return invoke("boolean_and",
                {infinite, with_scalar(call.flag("detect_positive") ? "greaterthan_scalar" : "lessthan_scalar",
                                       computable(x[0]), 0)});
}

}  // namespace

void declare_elementwise(Registry& registry) {
  declare_renamed(registry);
  declare(registry, "(align)", "Reshapes B to broadcast against A from an axis on, as before opset 7.", "A B",
          {attr::integer("axis")})
      .composite(align)
      .sample({floats({2, 3, 5}), floats({3})}, {{"axis", 1}});
  declare(registry, "Equal", "Whether A equals B.", "A B")
      .composite(equal)
      .sample({int64s({3, 5}, -4, 4), int64s({5}, -4, 4)});
  declare(registry, "IsInf", "Whether x is infinite, with either sign or a chosen one.", "X",
          {attr::flag("detect_negative", true), attr::flag("detect_positive", true)})
      .composite(is_infinite)
      .sample({floats({3, 5})});
  declare(registry, "IsNaN", "Whether x is NaN.", "X")
      .composite([](const Inputs& x, const Call&) { return invoke("isnan", {computable(x[0])}); })
      .sample({floats({3, 5})});
  declare(registry, "Where", "X where the condition holds, and Y elsewhere.", "condition X Y")
      .composite([](const Inputs& x, const Call&) { return select_any(x[0], x[1], x[2]); })
      .sample({bools({3, 5}), floats({3, 5}), floats({5})});
  declare(registry, "Pow", "X to the power Y, in the dtype of X.", "X Y")
      .composite(power)
      .sample({floats({3, 5}, 0.5, 2), floats({5}, -2, 2)})
      .sample({int64s({3, 5}, -4, 4), int64s({5}, 0, 4)});
  declare(registry, "Mod", "The remainder of A / B, with the sign of B, or with fmod that of A.", "A B",
          {attr::flag("fmod")})
      .composite(
          [](const Inputs& x, const Call& call) { return invoke(call.flag("fmod") ? "fmod" : "floormod", x.all); })
      .sample({int64s({3, 5}, -9, 9), int64s({5}, 1, 4)})
      .sample({floats({3, 5}), floats({5}, 1, 2)}, {{"fmod", true}});
  declare(registry, "BitShift", "Shifts the bits of X left or right by Y.", "X Y", {attr::text("direction")})
      .composite([](const Inputs& x, const Call& call) {
        return invoke(call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? "shift_bits" : "rshift_bits", x.all);
      })
      .sample({uint8s({3, 5}), uint8s({5}, 8)}, {{"direction", "LEFT"}});
}

}  // namespace ndg::core::onnx

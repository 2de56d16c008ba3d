// Elementary functions. An integer input to one that needs fractions gives float32.
#include "ops/autodiff/rules.h"
#include "ops/core/size_rules.h"
#include "ops/elementwise.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

using helpers::Activation;

UnaryFormula function(Primitive primitive) {
  return [primitive](const Expr& x) { return Formula::apply(primitive, {x}); };
}

BinaryFormula function_of_two(Primitive primitive) {
  return [primitive](const Expr& x, const Expr& y) { return Formula::apply(primitive, {x, y}); };
}

UnaryFormula rounding(const UnaryFormula& round) {
  return [round](const Expr& x) { return is_floating(x.dtype()) ? round(x) : x; };
}

Expr sign(const Expr& x) {
  if (x.dtype() == DType::Bool || is_unsigned_integer(x.dtype())) return min(x, 1);
  return select(x > 0, 1, select(x < 0, -1, abs(x)));
}

Expr round_half_away(const Expr& x) {
  const Expr whole = Formula::apply(Primitive::Trunc, {x});
  return select(abs(x - whole) >= 0.5, whole + sign(x), whole);
}

void declare_algebraic(Registry& registry) {
  declare_unary(registry, "abs", "The magnitude of x.", function(Primitive::Absolute)).on_sizes(size_rules::magnitude);
  declare_unary(registry, "sign", "-1, 0 or 1, as x is below, at or above zero.", sign);
  declare_unary(registry, "neg", "-x.", function(Primitive::Negate))
      .on_sizes(size_rules::negated)
      .known_as(ops::negate);
  declare_unary(registry, "cube", "x^3.", [](const Expr& x) { return x * x * x; }).known_as(ops::cube);
  declare_unary(registry, "Reciprocal", "1 / x.", [](const Expr& x) { return 1 / x; }, {0.5, 4})
      .known_as(ops::reciprocal);
  declare_unary(registry, "square", "x^2.", [](const Expr& x) { return x * x; }).known_as(ops::square);
  declare_unary(registry, "sqrt", "The square root.", function(Primitive::Sqrt), {0, 9}).known_as(ops::sqrt);
  declare_unary(registry, "rsqrt", "1 / sqrt(x).", [](const Expr& x) { return 1 / sqrt(x); }, {1, 9})
      .known_as(ops::rsqrt);

  declare_unary(registry, "round", "The nearest whole number; a half goes away from zero.", rounding(round_half_away));
  declare_unary(registry, "rint", "The nearest whole number; a half goes to the even one.",
                rounding(function(Primitive::Rint)));
  declare_unary(registry, "ceil", "x, rounded up.", rounding(function(Primitive::Ceil)));
  declare_unary(registry, "Floor", "x, rounded down.", rounding(function(Primitive::Floor)));
}

void declare_transcendental(Registry& registry) {
  const auto declare_function = [&](const char* name, const char* doc, Primitive primitive,
                                    SampleRange range = {}) -> OpDecl& {
    return declare_unary(registry, name, doc, function(primitive), range);
  };
  declare_function("exp", "e^x.", Primitive::Exp).known_as(ops::exp);
  declare_function("expm1", "e^x - 1, accurate near 0.", Primitive::Expm1);
  declare_function("log", "The natural logarithm.", Primitive::Log, {0.1, 9}).known_as(ops::log);
  declare_function("Log1p", "log(1 + x), accurate near 0.", Primitive::Log1p, {-0.9, 9});
  declare_function("sin", "The sine.", Primitive::Sin);
  declare_function("cos", "The cosine.", Primitive::Cos);
  declare_function("tan", "The tangent.", Primitive::Tan, {-1.4, 1.4});
  declare_function("asin", "The inverse sine.", Primitive::Asin, {-1, 1});
  declare_function("acos", "The inverse cosine.", Primitive::Acos, {-1, 1});
  declare_function("atan", "The inverse tangent.", Primitive::Atan);
  declare_function("sinh", "The hyperbolic sine.", Primitive::Sinh);
  declare_function("cosh", "The hyperbolic cosine.", Primitive::Cosh);
  declare_function("tanh", "The hyperbolic tangent.", Primitive::Tanh)
      .gradient(rules::tanh)
      .known_as(ops::tanh)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::Tanh}; });
  declare_function("asinh", "The inverse hyperbolic sine.", Primitive::Asinh);
  declare_function("acosh", "The inverse hyperbolic cosine.", Primitive::Acosh, {1, 9});
  declare_function("atanh", "The inverse hyperbolic tangent.", Primitive::Atanh, {-0.9, 0.9});
  declare_function("erf", "The error function.", Primitive::Erf).known_as(ops::erf);
  declare_function("erfc", "1 - erf(x), accurate for large x.", Primitive::Erfc);
  declare_binary(registry, "tf_atan2", "The angle whose tangent is x / y, in the quadrant of their signs.",
                 function_of_two(Primitive::Atan2));
}

}  // namespace

void declare_math(Registry& registry) {
  declare_algebraic(registry);
  declare_transcendental(registry);
}

}  // namespace ndg::core

// Elementary functions. An integer input to one that needs fractions gives float32.
#include <cmath>

#include "ops/autodiff/rules.h"
#include "ops/core/size_rules.h"
#include "ops/elementwise.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

using enum LegacyType;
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
  return select(x > 0, 1, select(x < 0, -1, x));
}

Expr round_half_away(const Expr& x) {
  const Expr whole = Formula::apply(Primitive::Trunc, {x});
  return select(abs(x - whole) >= 0.5, whole + sign(x), whole);
}

void declare_algebraic(Registry& registry) {
  declare_unary(registry, "abs", "The magnitude of x.", function(Primitive::Absolute))
      .legacy(TransformSame, 0)
      .on_sizes(size_rules::magnitude);
  declare_unary(registry, "sign", "-1, 0 or 1, as x is below, at or above zero.", sign).legacy(TransformSame, 1);
  declare_unary(registry, "neg", "-x.", function(Primitive::Negate))
      .legacy(TransformSame, 3)
      .on_sizes(size_rules::negated);
  declare_unary(registry, "cube", "x^3.", [](const Expr& x) { return x * x * x; })
      .legacy(TransformSame, 6)
      .known_as(ops::cube);
  declare_unary(registry, "Reciprocal", "1 / x.", [](const Expr& x) { return 1 / x; }, {0.5, 4})
      .also({"reciprocal"})
      .legacy(TransformSame, 11)
      .known_as(ops::reciprocal);
  declare_unary(registry, "square", "x^2.", [](const Expr& x) { return x * x; })
      .legacy(TransformSame, 12)
      .known_as(ops::square);
  declare_unary(registry, "oneminus", "1 - x.", [](const Expr& x) { return 1 - x; }).legacy(TransformSame, 7);
  declare_unary(registry, "timesoneminus", "x (1 - x).", [](const Expr& x) {
    return x * (1 - x);
  }).legacy(TransformSame, 5);
  declare_unary(registry, "sqrt", "The square root.", function(Primitive::Sqrt), {0, 9})
      .legacy(TransformFloat, 1)
      .known_as(ops::sqrt);
  declare_unary(registry, "rsqrt", "1 / sqrt(x).", [](const Expr& x) { return 1 / sqrt(x); }, {1, 9})
      .legacy(TransformFloat, 3)
      .known_as(ops::rsqrt);

  declare_unary(registry, "round", "The nearest whole number; a half goes away from zero.", rounding(round_half_away))
      .legacy(TransformSame, 4);
  declare_unary(registry, "rint", "The nearest whole number; a half goes to the even one.",
                rounding(function(Primitive::Rint)))
      .legacy(TransformStrict, 48);
  declare_unary(registry, "ceil", "x, rounded up.", rounding(function(Primitive::Ceil))).legacy(TransformSame, 17);
  declare_unary(registry, "Floor", "x, rounded down.", rounding(function(Primitive::Floor)))
      .also({"floor"})
      .legacy(TransformSame, 18);
}

void declare_transcendental(Registry& registry) {
  const auto strict = [&](const char* name, const char* doc, Primitive primitive, int64_t number,
                          SampleRange range = {}) -> OpDecl& {
    return declare_unary(registry, name, doc, function(primitive), range).legacy(TransformStrict, number);
  };
  strict("exp", "e^x.", Primitive::Exp, 23).known_as(ops::exp);
  strict("expm1", "e^x - 1, accurate near 0.", Primitive::Expm1, 51);
  strict("log", "The natural logarithm.", Primitive::Log, 24, {0.1, 9}).known_as(ops::log);
  strict("Log1p", "log(1 + x), accurate near 0.", Primitive::Log1p, 44, {-0.9, 9}).also({"log1p"});
  strict("sin", "The sine.", Primitive::Sin, 27);
  strict("cos", "The cosine.", Primitive::Cos, 22);
  strict("tan", "The tangent.", Primitive::Tan, 41, {-1.4, 1.4});
  strict("asin", "The inverse sine.", Primitive::Asin, 31, {-1, 1});
  strict("acos", "The inverse cosine.", Primitive::Acos, 30, {-1, 1});
  strict("atan", "The inverse tangent.", Primitive::Atan, 32);
  strict("sinh", "The hyperbolic sine.", Primitive::Sinh, 39);
  strict("cosh", "The hyperbolic cosine.", Primitive::Cosh, 40);
  strict("tanh", "The hyperbolic tangent.", Primitive::Tanh, 29)
      .gradient(rules::tanh)
      .known_as(ops::tanh)
      .as_activation([](const Attributes&) { return Activation{Activation::Kind::Tanh}; });
  strict("asinh", "The inverse hyperbolic sine.", Primitive::Asinh, 47);
  strict("acosh", "The inverse hyperbolic cosine.", Primitive::Acosh, 46, {1, 9});
  strict("atanh", "The inverse hyperbolic tangent.", Primitive::Atanh, 52, {-0.9, 0.9});
  strict("erf", "The error function.", Primitive::Erf, 45).known_as(ops::erf);
  strict("erfc", "1 - erf(x), accurate for large x.", Primitive::Erfc, 50);
  declare_unary(registry, "log_x", "The logarithm of x to some base.",
                [](const Expr& x, const Call& call) { return log(x) / Expr::parameter(std::log(call.number("base"))); },
                {1, 9})
      .attributes({attr::number("base", 10).targ(0).or_input(1)})
      .legacy(Scalar, 38);
  declare_binary(registry, "tf_atan2", "The angle whose tangent is x / y, in the quadrant of their signs.",
                 function_of_two(Primitive::Atan2));
}

}  // namespace

void declare_math(Registry& registry) {
  declare_algebraic(registry);
  declare_transcendental(registry);
}

}  // namespace ndg::core

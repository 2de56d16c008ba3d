// Arithmetic on two arrays, and on an array and a number.
#include "ops/compose.h"
#include "ops/core/size_rules.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

using helpers::Activation;

Expr plus(const Expr& x, const Expr& y) { return x + y; }
Expr minus(const Expr& x, const Expr& y) { return x - y; }
Expr times(const Expr& x, const Expr& y) { return x * y; }
Expr over(const Expr& x, const Expr& y) { return x / y; }
Expr taken_from(const Expr& x, const Expr& y) { return y - x; }
Expr under(const Expr& x, const Expr& y) { return y / x; }

// Returns whether a division that rounds toward zero, and left this remainder, has rounded up.
Expr rounded_up(const Expr& remainder, const Expr& y) { return (remainder != 0) & ((remainder < 0) ^ (y < 0)); }

Expr floor_modulo(const Expr& x, const Expr& y) {
  const Expr remainder = x % y;
  const Expr moved = select(rounded_up(remainder, y), remainder + y, remainder);
  // A zero has the sign of y too.
  return is_floating(moved.dtype()) ? select(moved == 0, select(y < 0, -abs(moved), abs(moved)), moved) : moved;
}

Expr floor_divide(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  return is_floating(quotient.dtype()) ? floor(quotient) : select(rounded_up(x % y, y), quotient - 1, quotient);
}

Expr truncated_divide(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  return is_floating(quotient.dtype()) ? Formula::apply(Primitive::Trunc, {quotient}) : quotient;
}

// As in ND4J and TensorFlow, the exponent gets nothing from a negative base, which has no logarithm.
Var power_gradient(const Backward& at, size_t input) {
  const Var base = cast(at.x[0], at.y[0].dtype());
  if (input == 0) {
    return compute("Pow'0", {base, cast(at.x[1], base.dtype()), at.dy[0]},
                   [](Terms& t) { return t[2] * select(t[1] == 0, 0, t[1] * pow(t[0], t[1] - 1)); });
  }
  return compute("Pow'1", {base, at.y[0], at.dy[0]},
                 [](Terms& t) { return select(t[0] <= 0, 0, t[2] * (t[1] * log(t[0]))); });
}

// A bound that no integer of the type can pass, such as an infinity, must not turn the result into floats.
Expr clip(Terms& x, const Call& call) {
  const DType dtype = x[0].dtype();
  const auto bound = [&](size_t input, const char* name, Scalar extreme, double outward) {
    if (call.has_input(input)) return x[input];
    const bool is_idle = !is_floating(dtype) && !call.scalar(name).fits(dtype) &&
                         outward * call.number(name) >= outward * extreme.to_double();
    return Expr::parameter(is_idle ? extreme : call.scalar(name));
  };
  return at_most(at_least(x[0], bound(1, "low", Scalar::lowest(dtype), -1)),
                 bound(2, "high", Scalar::highest(dtype), 1));
}

void declare_pairwise(Registry& registry) {
  declare_binary(registry, "add", "x + y.", plus)
      .known_as(ops::add)
      .scalar_forms({ops::add_scalar, ops::add_scalar})
      .on_sizes(size_rules::sum);
  declare_binary(registry, "subtract", "x - y.", minus)
      .known_as(ops::subtract)
      .scalar_forms({ops::subtract_from_scalar, ops::subtract_scalar})
      .on_sizes(size_rules::difference);
  declare_binary(registry, "multiply", "x y.", times)
      .known_as(ops::multiply)
      .scalar_forms({ops::multiply_scalar, ops::multiply_scalar})
      .on_sizes(size_rules::product);
  declare_binary(registry, "divide", "x / y. Integers round toward zero, and give 0 for a y of 0.", over, {1, 9})
      .known_as(ops::divide)
      .scalar_forms({ops::divide_into_scalar, ops::divide_scalar})
      .on_sizes(size_rules::quotient);
  declare_binary(registry, "truncatediv", "x / y, rounded toward zero.", truncated_divide, {1, 9});
  declare_binary(registry, "realdiv", "x / y, in a floating type.",
                 [](const Expr& x, const Expr& y) { return to_floating(x) / y; }, {1, 9})
      .known_as(ops::real_divide)
      .scalar_forms({ops::divide_into_scalar, ops::divide_scalar});
  declare_binary(registry, "divide_no_nan", "x / y, or 0 where y is 0.",
                 [](const Expr& x, const Expr& y) { return select(y == 0, 0, x / y); });
  declare_binary(registry, "reversesubtract", "y - x.", taken_from);
  declare_binary(registry, "reversedivide", "y / x.", under, {1, 9});
  declare_binary(registry, "floordiv", "x / y, rounded down.", floor_divide, {1, 9}).on_sizes(size_rules::quotient);
  declare_binary(registry, "floormod", "The remainder of x / y, with the sign of y.", floor_modulo, {1, 9})
      .on_sizes(size_rules::remainder);
  declare_binary(registry, "reversemod", "The remainder of y / x, with the sign of x.",
                 [](const Expr& x, const Expr& y) { return floor_modulo(y, x); }, {1, 9});
  declare_binary(registry, "fmod", "The remainder of x / y, with the sign of x.",
                 [](const Expr& x, const Expr& y) { return x % y; }, {1, 9})
      .on_sizes(size_rules::remainder);
  declare_binary(registry, "maximum", "The larger of x and y, or NaN if either is.",
                 [](const Expr& x, const Expr& y) { return max(x, y); })
      .scalar_forms({ops::max_scalar, ops::max_scalar})
      .on_sizes(size_rules::maximum);
  declare_binary(registry, "minimum", "The smaller of x and y, or NaN if either is.",
                 [](const Expr& x, const Expr& y) { return min(x, y); })
      .scalar_forms({ops::min_scalar, ops::min_scalar})
      .on_sizes(size_rules::minimum);
  declare_binary(registry, "Pow", "x to the power y.", [](const Expr& x, const Expr& y) { return pow(x, y); }, {0.5, 3})
      .gradient(power_gradient)
      .scalar_forms({.second = ops::pow_scalar});
  declare_binary(registry, "squaredsubtract", "(x - y)^2.", [](const Expr& x, const Expr& y) {
    const Expr difference = x - y;
    return difference * difference;
  }).known_as(ops::squared_difference);
}

void declare_scalar_forms(Registry& registry) {
  declare_with_scalar(registry, "add_scalar", "x + scalar.", plus).known_as(ops::add_scalar);
  declare_with_scalar(registry, "sub_scalar", "x - scalar.", minus).known_as(ops::subtract_scalar);
  declare_with_scalar(registry, "mul_scalar", "x scalar.", times).known_as(ops::multiply_scalar);
  declare_with_scalar(registry, "div_scalar", "x / scalar.", over).known_as(ops::divide_scalar);
  declare_with_scalar(registry, "rdiv_scalar", "scalar / x.", under, {1, 9}).known_as(ops::divide_into_scalar);
  declare_with_scalar(registry, "rsub_scalar", "scalar - x.", taken_from).known_as(ops::subtract_from_scalar);
  declare_with_scalar(registry, "max_scalar", "The larger of x and scalar.",
                      [](const Expr& x, const Expr& y) { return at_least(x, y); })
      .known_as(ops::max_scalar)
      .as_activation(
          [](const Attributes& call) { return Activation::clamp(call.number("scalar"), Activation::kInfinity); });
  declare_with_scalar(registry, "scalar_min", "The smaller of x and scalar.",
                      [](const Expr& x, const Expr& y) { return at_most(x, y); })
      .known_as(ops::min_scalar)
      .as_activation(
          [](const Attributes& call) { return Activation::clamp(-Activation::kInfinity, call.number("scalar")); });
  declare_with_scalar(registry, "pow", "x to the power scalar.", [](const Expr& x, const Expr& y) { return pow(x, y); },
                      {0.5, 3})
      .known_as(ops::pow_scalar);
}

}  // namespace

void declare_arithmetic(Registry& registry) {
  declare_pairwise(registry);
  declare_scalar_forms(registry);

  registry.declare("clipbyvalue", "x, limited to the range from low to high.")
      .inputs({"x", optional("low_array"), optional("high_array")})
      .attributes({attr::number("low").optional(), attr::number("high").optional()})
      .expression(clip)
      .known_as(ops::clip)
      .as_activation([](const Attributes& call) { return Activation::clamp(call.number("low"), call.number("high")); })
      .sample({SampleInput{{3, 12}}}, {{"low", 0}, {"high", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{}, -2, 0}, SampleInput{{12}, 1, 3}});
}

}  // namespace ndg::core

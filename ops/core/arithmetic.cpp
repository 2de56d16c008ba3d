#include "ops/compose.h"
#include "ops/core/size_rules.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/kinks.h"

namespace ndg::core {
namespace {

using enum LegacyType;
using helpers::Activation;

Expr plus(const Expr& x, const Expr& y) { return x + y; }
Expr minus(const Expr& x, const Expr& y) { return x - y; }
Expr times(const Expr& x, const Expr& y) { return x * y; }
Expr over(const Expr& x, const Expr& y) { return x / y; }
Expr taken_from(const Expr& x, const Expr& y) { return y - x; }
Expr under(const Expr& x, const Expr& y) { return y / x; }

// Whether a division that rounds toward zero, and left this remainder, has rounded up.
Expr rounded_up(const Expr& remainder, const Expr& y) { return (remainder != 0) & ((remainder < 0) ^ (y < 0)); }

Expr floor_modulo(const Expr& x, const Expr& y) {
  const Expr remainder = x % y;
  return select(rounded_up(remainder, y), remainder + y, remainder);
}

Expr floor_divide(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  return is_floating(quotient.dtype()) ? floor(quotient) : select(rounded_up(x % y, y), quotient - 1, quotient);
}

Expr truncated_divide(const Expr& x, const Expr& y) {
  const Expr quotient = x / y;
  return is_floating(quotient.dtype()) ? Formula::apply(Primitive::Trunc, {quotient}) : quotient;
}

// The division is done in integers, and only its remainder becomes a float.
Expr nearest_whole_remainder(const Expr& x, const Expr& y) {
  const Expr rest = x % y;
  const Expr divisor = select(rest == 0, y, y);
  const Expr near = gap_between(rest, rest - rest);
  const Expr far = gap_between(select((rest < 0) ^ (divisor < 0), -rest, rest), divisor);
  const Expr size = select((near > far) | ((near == far) & (x / y % 2 != 0)), -far, near);
  return cast(select(divisor == 0, std::numeric_limits<double>::quiet_NaN(), select(rest < 0, -size, size)),
              DType::Float32);
}

// Half way, the multiple is the even one, which the remainder of twice y shows.
Expr nearest_remainder(const Expr& x, const Expr& y) {
  if (!is_floating((x % y).dtype())) return nearest_whole_remainder(x, y);
  const Expr real = to_floating(x);
  const Expr rest = real % y;
  const Expr size = select(y + 0 * rest < 0, 0 * rest - y, y);
  const Expr passes_half = (2 * abs(rest) > size) | ((2 * abs(rest) == size) & (abs(real % (2 * size)) > size));
  return select(passes_half, select(rest < 0, rest + size, rest - size), rest);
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

Expr relative_error(const Expr& x, const Expr& y) {
  const Expr error = select(x == y, 0, gap_between(x, y) / (abs(in_wide_type(x)) + abs(in_wide_type(y))));
  return cast(error, promote(floating(x.dtype()), floating(y.dtype())));
}

// A bound that no integer of the type can pass, such as an infinity, must not turn the result into floats.
Expr clip(Terms& x, const Call& call) {
  const DType dtype = x[0].dtype();
  const auto bound = [&](size_t input, const char* name, core::Scalar extreme, double outward) {
    if (call.has_input(input)) return x[input];
    const bool is_idle = !is_floating(dtype) && !call.scalar(name).fits(dtype) &&
                         outward * call.number(name) >= outward * extreme.to_double();
    return Expr::parameter(is_idle ? extreme : call.scalar(name));
  };
  return at_most(at_least(x[0], bound(1, "low", core::Scalar::lowest(dtype), -1)),
                 bound(2, "high", core::Scalar::highest(dtype), 1));
}

void declare_errors(Registry& registry) {
  declare_binary(registry, "RelativeError", "|x - y| / (|x| + |y|), or 0 where they are equal.", relative_error)
      .legacy(TransformSame, 26);
  const auto declare_test = [&](const char* name, const char* doc, int64_t number) -> OpDecl& {
    return registry.declare(name, doc)
        .inputs({{"x", TypeSet::Floating}, {"y", TypeSet::Floating}})
        .attributes({attr::number("threshold", 0).targ(0)})
        .expression([](Terms& x, const Call& call) {
          const Expr error = relative_error(x[0], x[1]);
          const Expr least = call.op().has_attribute("least_gap") ? call.parameter("least_gap") : 0;
          return cast((error > call.parameter("threshold")) & (abs(x[0] - x[1]) >= least), error.dtype());
        })
        .legacy(TransformSame, number)
        .sample({SampleInput{{3, 12}}, SampleInput{{12}}}, {{"threshold", 0.5}});
  };
  declare_test("BinaryRelativeError", "1 where RelativeError is above a threshold, and 0 elsewhere.", 27);
  declare_test("BinaryMinimalRelativeError", "BinaryRelativeError, but 0 where |x - y| is below least_gap.", 28)
      .attributes({attr::number("least_gap", 0).targ(1)});
}

void declare_conversions(Registry& registry) {
  for (const auto& [name, dtype] : {std::pair("to_double", DType::Float64), std::pair("to_float16", DType::Float16),
                                    std::pair("to_float32", DType::Float32), std::pair("to_int32", DType::Int32),
                                    std::pair("to_int64", DType::Int64), std::pair("to_uint32", DType::UInt32),
                                    std::pair("to_uint64", DType::UInt64)})
    declare_unary(registry, name, fmt::format("x, cast to {}.", dtype).c_str(),
                  [dtype](const Expr& x) { return cast(x, dtype); });
  declare_binary(registry, "assign", "y, with the dtype of x. The two broadcast.",
                 [](const Expr& x, const Expr& y) { return cast(y, x.dtype()); })
      .also({"copy", "set"})
      .legacy(TransformAny, 0)
      .legacy(TransformAny, 1)
      .legacy(TransformSame, 1)
      .saved_as("assign");
}

void declare_pairwise(Registry& registry) {
  declare_binary(registry, "add", "x + y.", plus)
      .known_as(ops::add)
      .scalar_forms({ops::add_scalar, ops::add_scalar})
      .on_sizes(size_rules::sum);
  declare_binary(registry, "subtract", "x - y.", minus)
      .also({"Sub", "sub"})
      .known_as(ops::subtract)
      .scalar_forms({ops::subtract_from_scalar, ops::subtract_scalar})
      .on_sizes(size_rules::difference);
  declare_binary(registry, "multiply", "x y.", times)
      .also({"Mul"})
      .known_as(ops::multiply)
      .scalar_forms({ops::multiply_scalar, ops::multiply_scalar})
      .on_sizes(size_rules::product);
  declare_binary(registry, "divide", "x / y. Integers round toward zero, and give 0 for a y of 0.", over, {1, 9})
      .also({"Div"})
      .known_as(ops::divide)
      .scalar_forms({ops::divide_into_scalar, ops::divide_scalar})
      .on_sizes(size_rules::quotient);
  declare_binary(registry, "truncatediv", "x / y, rounded toward zero.", truncated_divide, {1, 9});
  declare_binary(registry, "realdiv", "x / y, in a floating type.",
                 [](const Expr& x, const Expr& y) { return to_floating(x) / y; }, {1, 9})
      .also({"RealDiv"})
      .known_as(ops::real_divide)
      .scalar_forms({ops::divide_into_scalar, ops::divide_scalar});
  declare_binary(registry, "divide_no_nan", "x / y, or 0 where y is 0.",
                 [](const Expr& x, const Expr& y) { return select(y == 0, 0, x / y); });
  declare_binary(registry, "reversesubtract", "y - x.", taken_from).also({"RSub"});
  declare_binary(registry, "reversedivide", "y / x.", under, {1, 9}).also({"RDiv"});
  declare_binary(registry, "floordiv", "x / y, rounded down.", floor_divide, {1, 9}).on_sizes(size_rules::quotient);
  declare_binary(registry, "floormod", "The remainder of x / y, with the sign of y.", floor_modulo, {1, 9})
      .also({"mod"})
      .on_sizes(size_rules::remainder);
  declare_binary(registry, "reversemod", "The remainder of y / x, with the sign of x.",
                 [](const Expr& x, const Expr& y) { return floor_modulo(y, x); }, {1, 9});
  declare_binary(registry, "remainder", "x less the nearest multiple of y, as IEEE 754 defines it.", nearest_remainder,
                 {1, 9})
      .legacy(TransformAny, 14);
  declare_binary(registry, "fmod", "The remainder of x / y, with the sign of x.",
                 [](const Expr& x, const Expr& y) { return x % y; }, {1, 9})
      .legacy(TransformSame, 15)
      .on_sizes(size_rules::remainder);
  declare_binary(registry, "maximum", "The larger of x and y, or NaN if either is.",
                 [](const Expr& x, const Expr& y) { return max(x, y); })
      .also({"max_pairwise"})
      .legacy(TransformSame, 7)
      .saved_as("maximum")
      .scalar_forms({ops::max_scalar, ops::max_scalar})
      .on_sizes(size_rules::maximum);
  declare_binary(registry, "minimum", "The smaller of x and y, or NaN if either is.",
                 [](const Expr& x, const Expr& y) { return min(x, y); })
      .also({"min_pairwise"})
      .legacy(TransformSame, 8)
      .saved_as("minimum")
      .scalar_forms({ops::min_scalar, ops::min_scalar})
      .on_sizes(size_rules::minimum);
  declare_binary(registry, "Pow", "x to the power y.", [](const Expr& x, const Expr& y) { return pow(x, y); }, {0.5, 3})
      .gradient(power_gradient)
      .legacy(TransformAny, 4)
      .saved_as("Pow")
      .scalar_forms({.second = ops::pow_scalar});
  declare_binary(registry, "squaredsubtract", "(x - y)^2.",
                 [](const Expr& x, const Expr& y) {
                   const Expr difference = x - y;
                   return difference * difference;
                 })
      .also({"squareddifference"})
      .known_as(ops::squared_difference);
  declare_binary(registry, "amax_pairwise", "Whichever of x and y has the larger magnitude.",
                 [](const Expr& x, const Expr& y) { return select(abs(x) > abs(y), x, y); })
      .legacy(TransformSame, 34);
  declare_binary(registry, "amin_pairwise", "Whichever of x and y has the smaller magnitude.",
                 [](const Expr& x, const Expr& y) { return select(abs(x) < abs(y), x, y); })
      .legacy(TransformSame, 35);
  registry.declare("axpy", "a x + y.")
      .inputs({{"x", TypeSet::Floating}, {"y", TypeSet::Floating}})
      .attributes({attr::number("a", 1).targ(0).or_input(2)})
      .expression([](Terms& x, const Call& call) { return call.parameter("a") * x[0] + x[1]; })
      .legacy(TransformSame, 10)
      .saved_as("axpy")
      .sample({SampleInput{{3, 12}}, SampleInput{{3, 12}}}, {{"a", 1.5}});
}

void declare_scalar_forms(Registry& registry) {
  declare_with_scalar(registry, "add_scalar", "x + scalar.", plus).legacy(Scalar, 0).known_as(ops::add_scalar);
  declare_with_scalar(registry, "sub_scalar", "x - scalar.", minus).legacy(Scalar, 1).known_as(ops::subtract_scalar);
  declare_with_scalar(registry, "mul_scalar", "x scalar.", times).legacy(Scalar, 2).known_as(ops::multiply_scalar);
  declare_with_scalar(registry, "div_scalar", "x / scalar.", over).legacy(Scalar, 3).known_as(ops::divide_scalar);
  declare_with_scalar(registry, "rdiv_scalar", "scalar / x.", under, {1, 9})
      .legacy(Scalar, 4)
      .known_as(ops::divide_into_scalar);
  declare_with_scalar(registry, "rsub_scalar", "scalar - x.", taken_from)
      .legacy(Scalar, 5)
      .known_as(ops::subtract_from_scalar);
  declare_with_scalar(registry, "max_scalar", "The larger of x and scalar.",
                      [](const Expr& x, const Expr& y) { return at_least(x, y); })
      .legacy(Scalar, 6)
      .known_as(ops::max_scalar)
      .as_activation(
          [](const Attributes& call) { return Activation::clamp(call.number("scalar"), Activation::kInfinity); });
  declare_with_scalar(registry, "scalar_min", "The smaller of x and scalar.",
                      [](const Expr& x, const Expr& y) { return at_most(x, y); })
      .legacy(Scalar, 13)
      .known_as(ops::min_scalar)
      .as_activation(
          [](const Attributes& call) { return Activation::clamp(-Activation::kInfinity, call.number("scalar")); });
  declare_with_scalar(registry, "pow", "x to the power scalar.", [](const Expr& x, const Expr& y) { return pow(x, y); },
                      {0.5, 3})
      .legacy(Scalar, 31)
      .known_as(ops::pow_scalar);
  declare_with_scalar(registry, "set_scalar", "scalar, for each element of x.", [](const Expr& x, const Expr& y) {
    return cast(select(x != x, y, y), x.dtype());
  }).legacy(Scalar, 14);
  declare_with_scalar(registry, "remainder_scalar", "remainder(x, scalar).", nearest_remainder).legacy(Scalar, 17);
  declare_with_scalar(registry, "fmod_scalar", "fmod(x, scalar).", std::modulus()).legacy(Scalar, 18);
  declare_with_scalar(registry, "replace_nans", "x, with scalar for NaN.", [](const Expr& x, const Expr& y) {
    return select(is_nan(x), y, x);
  }).legacy(Scalar, 37);
}

}  // namespace

void declare_arithmetic(Registry& registry) {
  declare_pairwise(registry);
  declare_scalar_forms(registry);
  declare_errors(registry);
  declare_conversions(registry);

  registry
      .declare(
          "cast",
          "x as another dtype. An integer wraps. A float that becomes an integer is cut toward zero and saturates, "
          "and NaN gives 0.")
      .also({"Cast"})
      .inputs({"x"})
      .attributes({attr::dtype("dtype").darg(0).iarg(0)})
      .expression([](Terms& x, const Call& call) { return cast(x[0], call.dtype("dtype")); })
      .known_as(ops::cast)
      .on_sizes(size_rules::unchanged)
      .sample({SampleInput{{3, 5, 12}}}, {{"dtype", DType::Int16}})
      .sample({SampleInput{{3, 5, 12}}}, {{"dtype", DType::BFloat16}})
      .sample({SampleInput{{}}}, {{"dtype", DType::Bool}});

  registry.declare("clipbyvalue", "x, limited to the range from low to high.")
      .also({"ClipByValue"})
      .inputs({"x", optional("low_array"), optional("high_array")})
      .attributes({attr::number("low").targ(0).optional(), attr::number("high").targ(1).optional()})
      .expression(clip)
      .known_as(ops::clip)
      .as_activation([](const Attributes& call) { return Activation::clamp(call.number("low"), call.number("high")); })
      .sample({SampleInput{{3, 12}}}, {{"low", 0}, {"high", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{}, -2, 0}, SampleInput{{12}, 1, 3}});

  registry.declare("biasadd", "Adds a vector along the last axis of x, or along axis 1 if channels_first.")
      .also({"bias_add"})
      .inputs({"x", "bias"})
      .attributes({attr::flag("channels_first").barg(0)})
      .composite([](const Inputs& x, const Call& call) {
        const int64_t axis = checked_axis(call.flag("channels_first") ? 1 : -1, x[0].rank());
        call.expect_shape(1, {x[0].size(axis)});
        return x[0] + along_axis(x[1], axis, x[0].rank());
      })
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{5}}}, {{"channels_first", true}});
}

}  // namespace ndg::core

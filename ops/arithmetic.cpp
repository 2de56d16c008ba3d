#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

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

void declare_pairwise(Registry& ops) {
  declare_binary(ops, "add", "x + y.", plus);
  declare_binary(ops, "subtract", "x - y.", minus).also({"Sub", "sub"});
  declare_binary(ops, "multiply", "x y.", times).also({"Mul"});
  declare_binary(ops, "divide", "x / y. Integers round toward zero, and give 0 for a y of 0.", over, {1, 9})
      .also({"Div"});
  declare_binary(ops, "realdiv", "x / y, in a floating type.",
                 [](const Expr& x, const Expr& y) { return to_floating(x) / y; }, {1, 9})
      .also({"RealDiv"});
  declare_binary(ops, "divide_no_nan", "x / y, or 0 where y is 0.",
                 [](const Expr& x, const Expr& y) { return select(y == 0, 0, x / y); });
  declare_binary(ops, "reversesubtract", "y - x.", taken_from).also({"RSub"});
  declare_binary(ops, "reversedivide", "y / x.", under, {1, 9}).also({"RDiv"});
  declare_binary(ops, "floordiv", "x / y, rounded down.", floor_divide, {1, 9});
  declare_binary(ops, "floormod", "The remainder of x / y, with the sign of y.", floor_modulo, {1, 9}).also({"mod"});
  declare_binary(ops, "fmod", "The remainder of x / y, with the sign of x.",
                 [](const Expr& x, const Expr& y) { return x % y; }, {1, 9})
      .legacy(LegacyType::TransformSame, 15);
  declare_binary(ops, "maximum", "The larger of x and y, or NaN if either is.",
                 [](const Expr& x, const Expr& y) { return max(x, y); });
  declare_binary(ops, "minimum", "The smaller of x and y, or NaN if either is.",
                 [](const Expr& x, const Expr& y) { return min(x, y); });
  declare_binary(ops, "Pow", "x to the power y.", [](const Expr& x, const Expr& y) { return pow(x, y); }, {0.5, 3});
  declare_binary(ops, "squaredsubtract", "(x - y)^2.", [](const Expr& x, const Expr& y) {
    const Expr difference = x - y;
    return difference * difference;
  }).also({"squareddifference"});
}

void declare_scalar_forms(Registry& ops) {
  using enum LegacyType;
  declare_with_scalar(ops, "add_scalar", "x + scalar.", plus).legacy(Scalar, 0);
  declare_with_scalar(ops, "sub_scalar", "x - scalar.", minus).legacy(Scalar, 1);
  declare_with_scalar(ops, "mul_scalar", "x scalar.", times).legacy(Scalar, 2);
  declare_with_scalar(ops, "div_scalar", "x / scalar.", over).legacy(Scalar, 3);
  declare_with_scalar(ops, "rdiv_scalar", "scalar / x.", under, {1, 9}).legacy(Scalar, 4);
  declare_with_scalar(ops, "rsub_scalar", "scalar - x.", taken_from).legacy(Scalar, 5);
  declare_with_scalar(ops, "max_scalar", "The larger of x and scalar.", [](const Expr& x, const Expr& y) {
    return max(x, y);
  }).legacy(Scalar, 6);
  declare_with_scalar(ops, "scalar_min", "The smaller of x and scalar.", [](const Expr& x, const Expr& y) {
    return min(x, y);
  }).legacy(Scalar, 13);
  declare_with_scalar(ops, "pow", "x to the power scalar.", [](const Expr& x, const Expr& y) { return pow(x, y); },
                      {0.5, 3})
      .legacy(Scalar, 31);
}

}  // namespace

void declare_arithmetic(Registry& ops) {
  declare_pairwise(ops);
  declare_scalar_forms(ops);

  ops.declare("cast",
              "x as another dtype. An integer wraps. A float that becomes an integer is cut toward zero and saturates, "
              "and NaN gives 0.")
      .also({"Cast"})
      .inputs({"x"})
      .attributes({attr::dtype("dtype").darg(0).iarg(0)})
      .expression([](Terms& x, const Call& call) { return cast(x[0], call.dtype("dtype")); })
      .sample({SampleInput{{3, 5, 12}}}, {{"dtype", DType::Int16}})
      .sample({SampleInput{{3, 5, 12}}}, {{"dtype", DType::BFloat16}})
      .sample({SampleInput{{}}}, {{"dtype", DType::Bool}});

  ops.declare("clipbyvalue", "x, limited to the range from low to high.")
      .also({"ClipByValue"})
      .inputs({"x", optional("low_array"), optional("high_array")})
      .attributes({attr::number("low").targ(0).optional(), attr::number("high").targ(1).optional()})
      .expression([](Terms& x, const Call& call) {
        return clamp(x[0], call.has_input(1) ? x[1] : call.parameter("low"),
                     call.has_input(2) ? x[2] : call.parameter("high"));
      })
      .sample({SampleInput{{3, 12}}}, {{"low", 0}, {"high", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{}, -2, 0}, SampleInput{{12}, 1, 3}});

  ops.declare("biasadd", "Adds a vector along the last axis of x, or along axis 1 if channels_first.")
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

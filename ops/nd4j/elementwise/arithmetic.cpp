// ND4J's own element-wise arithmetic, conversions and broadcasts along axes.
#include <cmath>

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/nd4j/forms.h"

namespace ndg::core {
namespace {

using enum LegacyType;

struct Form {
  const char* name;
  const char* general;
  LegacyType type;
  int number;
};

Var stretched_operand(const Inputs& x, const Call& call) {
  if (!call.has("axes")) return x[1];
  const Dims shape = with_ones_at(x[0].shape(), ~checked_axes(call.integers("axes"), x[0].rank()));
  require(product(shape) == product(x[1].shape()), "input 'y': expected {} elements for the axes {} of {}, got {}",
          product(shape), call.sizes("axes"), x[0].shape(), x[1].shape());
  return reshape(x[1], shape);
}

// The second operand of each of these runs along chosen axes of the first.
void declare_broadcasts(Registry& registry) {
  for (const Form& form :
       std::initializer_list<Form>{{"broadcastadd", "add", Broadcast, 0},
                                   {"broadcastsub", "subtract", Broadcast, 1},
                                   {"broadcastmul", "multiply", Broadcast, 2},
                                   {"broadcastdiv", "divide", Broadcast, 3},
                                   {"broadcastrdiv", "reversedivide", Broadcast, 4},
                                   {"broadcastrsub", "reversesubtract", Broadcast, 5},
                                   {"broadcastcopy", "assign", Broadcast, 6},
                                   {"broadcast_min", "minimum", Broadcast, 13},
                                   {"broadcast_max", "maximum", Broadcast, 14},
                                   {"broadcast_amin", "amin_pairwise", Broadcast, 15},
                                   {"broadcast_amax", "amax_pairwise", Broadcast, 16},
                                   {"broadcast_equalto", "equals", BroadcastBool, 0},
                                   {"broadcast_greaterthan", "greater", BroadcastBool, 1},
                                   {"broadcast_lessthan", "less", BroadcastBool, 2},
                                   {"broadcast_greaterthanorequal", "greater_equal", BroadcastBool, 4},
                                   {"broadcast_notequal", "not_equals", BroadcastBool, 6},
                                   {"broadcast_lessthanorequal", "less_equal", BroadcastBool, 11}}) {
    registry.declare(form.name, fmt::format("{}, with y along some axes of x.", form.general))
        .inputs({"x", "y"})
        .attributes({attr::integers("axes").iargs().optional()})
        .composite([general = form.general](const Inputs& x, const Call& call) {
          return invoke(general, {x[0], stretched_operand(x, call)});
        })
        .legacy(form.type, form.number)
        .not_in_nd4j()
        .sample({SampleInput{{3, 5, 12}, 1, 9}, SampleInput{{3, 12}, 1, 9}}, {{"axes", Axes{0, 2}}});
  }
}

Expr relative_error(const Expr& x, const Expr& y) {
  const Expr error = select(x == y, 0, gap_between(x, y) / (abs(in_wide_type(x)) + abs(in_wide_type(y))));
  return cast(error, promote(floating(x.dtype()), floating(y.dtype())));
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

void declare_remainders(Registry& registry) {
  declare_binary(registry, "remainder", "x less the nearest multiple of y, as IEEE 754 defines it.", nearest_remainder,
                 {1, 9})
      .legacy(TransformAny, 14);
  as_scalar_op(declare_with_scalar(registry, "remainder_scalar", "remainder(x, scalar).", nearest_remainder), Scalar,
               17);
  as_scalar_op(declare_with_scalar(registry, "fmod_scalar", "fmod(x, scalar).", std::modulus()), Scalar, 18);
}

void declare_selections(Registry& registry) {
  declare_binary(registry, "amax_pairwise", "Whichever of x and y has the larger magnitude.",
                 [](const Expr& x, const Expr& y) { return select(abs(x) > abs(y), x, y); })
      .legacy(TransformSame, 34);
  declare_binary(registry, "amin_pairwise", "Whichever of x and y has the smaller magnitude.",
                 [](const Expr& x, const Expr& y) { return select(abs(x) < abs(y), x, y); })
      .legacy(TransformSame, 35);
  as_scalar_op(declare_with_scalar(registry, "set_scalar", "scalar, for each element of x.",
                                   [](const Expr& x, const Expr& y) { return cast(select(x != x, y, y), x.dtype()); }),
               Scalar, 14);
  as_scalar_op(declare_with_scalar(registry, "replace_nans", "x, with scalar for NaN.",
                                   [](const Expr& x, const Expr& y) { return select(is_nan(x), y, x); }),
               Scalar, 37);
}

void declare_functions(Registry& registry) {
  declare_unary(registry, "oneminus", "1 - x.", [](const Expr& x) { return 1 - x; }).legacy(TransformSame, 7);
  declare_unary(registry, "timesoneminus", "x (1 - x).", [](const Expr& x) {
    return x * (1 - x);
  }).legacy(TransformSame, 5);
  declare_unary(registry, "log_x", "The logarithm of x to some base.",
                [](const Expr& x, const Call& call) { return log(x) / Expr::parameter(std::log(call.number("base"))); },
                {1, 9})
      .attributes({attr::number("base", 10).targ(0).or_input(1)})
      .legacy(Scalar, 38);
}

}  // namespace

void declare_nd4j_arithmetic(Registry& registry) {
  declare_broadcasts(registry);
  declare_errors(registry);
  declare_conversions(registry);
  declare_remainders(registry);
  declare_selections(registry);
  declare_functions(registry);
  registry.declare("axpy", "a x + y.")
      .inputs({{"x", TypeSet::Floating}, {"y", TypeSet::Floating}})
      .attributes({attr::number("a", 1).targ(0).or_input(2)})
      .expression([](Terms& x, const Call& call) { return call.parameter("a") * x[0] + x[1]; })
      .legacy(TransformSame, 10)
      .saved_as("axpy")
      .sample({SampleInput{{3, 12}}, SampleInput{{3, 12}}}, {{"a", 1.5}});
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

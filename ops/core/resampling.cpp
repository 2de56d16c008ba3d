// Interpolation along one axis by a separable filter, as a weighted sum of the elements near each position.
#include <cmath>
#include <numbers>

#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr double kMaxFilterWidth = 1 << 16;

enum Filter : size_t { Linear, Cubic, Mitchell, Gaussian, Lanczos3, Lanczos5, Box };
constexpr std::array<double, 7> kRadii = {1, 2, 2, 1.5, 3, 5, 1};

// The inputs are the distance, and then the two parameters that Mitchell and Netravali call B and C.
Expr cubic_weight(Terms& t) {
  const Expr x = t[0];
  const Expr near = ((12 - 9 * t[1] - 6 * t[2]) * x + (12 * t[1] + 6 * t[2] - 18)) * x * x + (6 - 2 * t[1]);
  const Expr far = (2 - x) * (2 - x) * (t[1] * (2 - x) + 6 * t[2] * (1 - x));
  return select(x < 1, near, select(x < 2, far, 0)) / 6;
}

Expr lanczos_weight(Terms& t) {
  const Expr angle = std::numbers::pi * max(t[0], 1e-9);
  return select(t[0] < t[1], t[1] * sin(angle) * sin(angle / t[1]) / (angle * angle), 0);
}

// `distance` is in elements. A box weighs each by how much of it is covered.
Var weights_at(const Var& distance, Filter filter, double width, const Call& call) {
  const Var x = distance * (1 / width);
  const auto number = [&](double value) { return number_like(x, value); };
  switch (filter) {
    case Linear: return invoke("relu", {1.0 - x});
    case Gaussian:
      return compute("gaussian", {x}, [](Terms& t) { return select(t[0] < 1.5, exp(-2 * t[0] * t[0]), 0); });
    case Box: return invoke("clipbyvalue", {(1 + width) / 2 - distance}, {{"low", 0}, {"high", std::min(width, 1.0)}});
    case Lanczos3:
    case Lanczos5:
      return compute("lanczos", {x, number(kRadii.at(filter))}, [](Terms& t) { return lanczos_weight(t); });
    default:
      return compute("cubic",
                     {x, number(filter == Cubic ? 0 : 1.0 / 3),
                      number(filter == Cubic ? -call.number("cubic_coefficient") : 1.0 / 3)},
                     [](Terms& t) { return cubic_weight(t); });
  }
}

Var resample(const Inputs& x, const Call& call) {
  call.expect_rank(1, 1);
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
  const auto filter = static_cast<Filter>(
      call.choice("filter", {"linear", "cubic", "mitchell", "gaussian", "lanczos3", "lanczos5", "box"}));
  const double width = call.number("width");
  const double narrowest = filter == Box ? 1 / kMaxFilterWidth : 1;
  require(width >= narrowest && width <= kMaxFilterWidth, "attribute 'width': expected {} to {}, got {}", narrowest,
          kMaxFilterWidth, width);
  const auto reach = static_cast<int64_t>(std::ceil(filter == Box ? (width + 1) / 2 : width * kRadii.at(filter)));

  const Var positions = expand(cast(x[1], DType::Float64), 1);
  const Var taps = invoke("Floor", {positions}) + (count_to(x.builder, 2 * reach) + (1 - reach));
  const Var last = size_value(x.builder, x[0].size(axis) - 1);
  const Var inside = invoke("minimum", {invoke("relu", {taps}), last});
  Var weights = weights_at(invoke("abs", {taps - positions}), filter, width, call);
  if (call.flag("exclude_outside"))
    weights = select(invoke("equals", {taps, inside}), weights, number_like(weights, 0));
  const Var totals = invoke("reduce_sum", {weights}, {{"axes", 1}, {"keep_dims", true}});
  weights = cast(invoke("divide_no_nan", {weights, totals}), compute_type(x[0].dtype()));

  return invoke("weighted_take", {x[0], cast(inside, DType::Int64), weights}, {{"axis", axis}});
}

Types weighted_take_type(const Call& call) {
  call.expect_rank(1, 2);
  call.expect_shape(2, call.input(1).shape);
  Type type = call.input(0);
  type.shape[checked_axis(call.integer("axis"), type.rank())] = call.input(1).size(0);
  return {type};
}

Var weighted_take_gradient(const Backward& at, size_t input) {
  const int64_t axis = checked_axis(at.call.integer("axis"), at.x[0].rank());
  const Var spread = expand(at.dy[0], axis + 1);
  if (input == 0) {
    const Var weights = reshape(at.x[2], joined(at.x[2].shape(), Dims(at.x[0].rank() - axis - 1, 1)));
    return put(zeros_like(at.x[0]), at.x[1], spread * weights, "add", axis);
  }
  Axes others = all_axes(spread.rank());
  others.erase(others.begin() + axis, others.begin() + axis + 2);
  return reduce("reduce_sum", take(at.x[0], at.x[1], axis) * spread, others);
}

}  // namespace

void declare_resampling(Registry& registry) {
  registry
      .declare("weighted_take",
               "For each row of indices and of weights, the weighted sum of those slices of x along an axis.")
      .inputs({{"x", TypeSet::Floating}, {"indices", TypeSet::Integer}, {"weights", TypeSet::Floating}})
      .attributes({attr::integer("axis", 0)})
      .kernel({.infer = weighted_take_type})
      .gradient(weighted_take_gradient)
      .known_as(ops::weighted_take)
      .sample({SampleInput{{2, 5, 3}}, SampleInput{{7, 4}, -5, 5, DType::Int32}, SampleInput{{7, 4}}}, {{"axis", 1}});

  registry
      .declare(
          "resample",
          "x at fractional positions along an axis, by a filter that is stretched by width: linear, cubic, mitchell, "
          "gaussian, lanczos3, lanczos5 or box. Beyond the ends it repeats the last element, or with "
          "exclude_outside gives that no weight.")
      .inputs({{"x", TypeSet::Floating}, "places"})
      .attributes({attr::integer("axis", -1), attr::text("filter", "linear"), attr::number("width", 1),
                   attr::number("cubic_coefficient", -0.75), attr::flag("exclude_outside")})
      .composite(resample)
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{7}, 0, 4}}, {{"axis", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{7}, 0, 11}},
              {{"filter", "cubic"}, {"width", 1.5}, {"exclude_outside", true}});
}

}  // namespace ndg::core

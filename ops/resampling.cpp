// Interpolation along one axis, as a weighted sum of the elements near each place.
#include <cmath>

#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr double kWidestFilter = 1 << 16;

Var linear_weights(const Var& distance) { return invoke("relu", {1.0 - distance}); }

// Keys' kernel.
Var cubic_weights(const Var& distance, double a) {
  const Var near = (distance * (a + 2) + -(a + 3)) * distance * distance + 1.0;
  const Var far = (((distance + -5.0) * distance + 8.0) * distance + -4.0) * a;
  const auto is_below = [&](double limit) { return invoke("lessthan_scalar", {distance}, {{"scalar", limit}}); };
  return select(is_below(1), near, select(is_below(2), far, number_like(far, 0)));
}

Var resample(const Inputs& x, const Call& call) {
  call.expect_rank(1, 1);
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
  const bool is_cubic = call.choice("filter", {"linear", "cubic"}) == 1;
  const double width = call.number("width");
  require(width >= 1 && width <= kWidestFilter, "attribute 'width': expected 1 to {}, got {}", kWidestFilter, width);
  const auto reach = static_cast<int64_t>(std::ceil(width * (is_cubic ? 2 : 1)));

  const Var places = expand(cast(x[1], DType::Float64), 1);
  const Var taps = invoke("floor", {places}) + (count_to(x.builder, 2 * reach) + (1 - reach));
  const Var last = size_value(x.builder, x[0].size(axis) - 1);
  const Var inside = invoke("minimum", {invoke("relu", {taps}), last});
  const Var distance = invoke("abs", {taps - places}) * (1 / width);
  Var weights = is_cubic ? cubic_weights(distance, call.number("cubic_coefficient")) : linear_weights(distance);
  if (call.flag("exclude_outside"))
    weights = select(invoke("equals", {taps, inside}), weights, number_like(weights, 0));
  const Var totals = invoke("reduce_sum", {weights}, {{"axes", 1}, {"keep_dims", true}});
  weights = cast(invoke("divide_no_nan", {weights, totals}), compute_type(x[0].dtype()));

  const Var near = take(x[0], cast(inside, DType::Int64), axis);
  const Var weighted = near * reshape(weights, joined(weights.shape(), Dims(x[0].rank() - axis - 1, 1)));
  return cast(invoke("reduce_sum", {weighted}, {{"axes", axis + 1}}), x[0].dtype());
}

}  // namespace

void declare_resampling(Registry& ops) {
  ops.declare("resample",
              "x at fractional places along an axis, by a linear or cubic filter that is stretched by width. Beyond "
              "the ends it repeats the last element, or with exclude_outside gives that no weight.")
      .not_in_nd4j()
      .inputs({{"x", TypeSet::Floating}, "places"})
      .attributes({attr::integer("axis", -1), attr::text("filter", "linear"), attr::number("width", 1),
                   attr::number("cubic_coefficient", -0.75), attr::flag("exclude_outside")})
      .composite(resample)
      .sample({SampleInput{{3, 5, 12}}, SampleInput{{7}, 0, 4}}, {{"axis", 1}})
      .sample({SampleInput{{3, 12}}, SampleInput{{7}, 0, 11}},
              {{"filter", "cubic"}, {"width", 1.5}, {"exclude_outside", true}});
}

}  // namespace ndg::core

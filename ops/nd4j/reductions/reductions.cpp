// Summaries that are made of several reductions.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/integers.h"

namespace ndg::core {
namespace {

Var reduce_as_called(std::string_view op, const Var& x, const Call& call) {
  return invoke(op, {x}, {{"axes", call.get("axes")}, {"keep_dims", call.get("keep_dims")}});
}

Vars sufficient_statistics(const Inputs& x, const Call& call) {
  const Var real = cast(x[0], wide_type(x[0].dtype()));
  const Var shifted = x[1] ? real - cast(x[1], real.dtype()) : real;
  const Dim count = product(with_ones_at(real.shape(), ~chosen_axes(call, real.rank())));
  Vars results = {cast(size_value(x.builder, count), real.dtype()), reduce_as_called("reduce_sum", shifted, call),
                  reduce_as_called("reduce_sqnorm", shifted, call)};
  for (Var& result : results) result = cast(result, floating(x[0].dtype()));
  if (x[1]) results.push_back(x[1]);
  return results;
}

Exprs normalize_moments(Terms& x, const Call& call) {
  const Expr mean = x[1] / x[0];
  return {mean + call.parameter("shift"), x[2] / x[0] - mean * mean};
}

Var norm(const Inputs& x, const Call& call) {
  constexpr std::array kOps = {"reduce_norm2", "reduce_norm2", "reduce_norm1", "reduce_norm2", "reduce_norm_max"};
  const int64_t mode = call.integer("mode");
  if (mode >= 0 && mode < std::ssize(kOps)) return reduce_as_called(kOps.at(mode), x[0], call);
  const Var powers = invoke("pow", {invoke("abs", {cast(x[0], wide_type(x[0].dtype()))})}, {{"scalar", call.get("p")}});
  return cast(invoke("pow", {reduce_as_called("reduce_sum", powers, call)}, {{"scalar", 1 / call.number("p")}}),
              floating(x[0].dtype()));
}

// NaN counts as the largest, as it does for argmax.
Expr marks_first_largest(Terms& x, const Call& call) {
  x.reduce_over(x.rank() > 0 ? chosen_axes(call, x.rank()) : AxisSet());
  const Expr matches = (x[0] == row_max(x[0])) | is_nan(x[0]);
  const Expr first = row_min(select(matches, x.position_in_row(), std::numeric_limits<int64_t>::max()));
  return cast(x.position_in_row() == first, x[0].dtype());
}

OpDecl& declare_over_axes(Registry& registry, const char* name, const char* doc) {
  return registry.declare(name, fmt::format("{} With axes unset, it is over all of them.", doc))
      .inputs({"x"})
      .attributes({attr::integers("axes").iargs().or_input(1).optional()})
      .sample({SampleInput{{3, 5, 12}}}, {{"axes", Axes{0, 2}}});
}

}  // namespace

void declare_nd4j_reductions(Registry& registry) {
  declare_over_axes(registry, "moments", "The mean and the variance, which is divided by the count.")
      .attributes({attr::flag("keep_dims").barg(0).targ(0)})
      .composite([](const Inputs& x, const Call& call) {
        return Vars{reduce_as_called("reduce_mean", x[0], call), reduce_as_called("reduce_variance", x[0], call)};
      });
  OpDecl& sums =
      declare_over_axes(registry, "sufficient_statistics",
                        "The count, and the sum and the sum of squares of x - shift, and then shift if it is given.")
          .inputs({"x", optional("shift")})
          .attributes({attr::flag("keep_dims").barg(0)})
          .composite(sufficient_statistics);
  sums.attribute_specs[0].positions.clear();
  declare_over_axes(
      registry, "norm",
      "For a mode of 0, 1 or 3 the Euclidean norm, for 2 reduce_norm1, for 4 reduce_norm_max, and else the p-norm.")
      .attributes({attr::integer("mode", 1).targ(0), attr::number("p", 2).targ(1), attr::flag("keep_dims")})
      .composite(norm)
      .sample({SampleInput{{3, 12}}}, {{"mode", 5}, {"p", 3}});
  declare_over_axes(registry, "ismax", "1 at the first largest element, and 0 elsewhere.")
      .also({"IsMax"})
      .expression(marks_first_largest);

  registry.declare("normalize_moments", "The mean and the variance, from the results of sufficient_statistics.")
      .inputs({"count", {"sums", TypeSet::Floating}, {"sums_of_squares", TypeSet::Floating}})
      .attributes({attr::number("shift", 0).targ(0)})
      .expression(normalize_moments)
      .sample({SampleInput{{}, 2, 9}, SampleInput{{12}}, SampleInput{{12}, 9, 20}}, {{"shift", 0.5}});
  registry.declare("zero_fraction", "The fraction of the elements that are zero, as float64.")
      .inputs({"x"})
      .composite([](const Inputs& x, const Call&) {
        return invoke("reduce_mean", {cast(invoke("boolean_not", x.all), DType::Float64)});
      })
      .sample({SampleInput{{3, 12}}});
}

}  // namespace ndg::core

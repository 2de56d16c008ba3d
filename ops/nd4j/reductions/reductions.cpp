// ND4J's own reductions, its scans, and its summaries that are made of several reductions.
#include <bit>
#include <numbers>

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/core/reductions.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/nd4j/forms.h"
#include "ops/row_mean.h"
#include "ops/rows.h"

namespace ndg::core {
namespace {

using enum LegacyType;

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

Var running_sum(const Var& x, int64_t axis, bool exclusive) {
  return invoke("running_sum", {x}, {{"axis", axis}, {"exclusive", exclusive}});
}

// This is a Hillis-Steele scan, in which each pass doubles the reach. Nothing is divided, so the gradient holds at
// zeros.
Var running_product(const Var& x, int64_t axis, bool exclusive) {
  Var result = cast(x, x.dtype() == DType::Bool ? DType::Int64 : compute_type(x.dtype()));
  const auto delayed = [&](int64_t steps) { return pad_axis(result, axis, steps, -steps, number_like(result, 1)); };
  if (exclusive) result = delayed(1);
  for (int64_t reach = 1; reach < x.size(axis); reach *= 2) result = result * delayed(reach);
  return x.dtype() == DType::Bool ? result : cast(result, x.dtype());
}

void declare_nd4j_scan(Registry& registry, const char* name, const char* total,
                       Var (*scan)(const Var&, int64_t, bool)) {
  registry
      .declare(name, fmt::format("The running {} along an axis, or in C order over several, or with axis unset over "
                                 "all. It may start from the end, and leave each element out of its own.",
                                 total))
      .inputs({"x"})
      .attributes({attr::integers("axis").iargs(2).or_input(1).optional(), attr::flag("exclusive").iarg(0),
                   attr::flag("reverse").iarg(1)})
      .composite([scan](const Inputs& x, const Call& call) {
        const AxisSet axes =
            checked_axes(call.has("axis") ? call.integers("axis") : all_axes(x[0].rank()), x[0].rank(), "axis");
        const auto along = [&](const Var& lines, int64_t axis) {
          const auto in_order = [&](const Var& each) { return call.flag("reverse") ? flipped(each, axis) : each; };
          return in_order(scan(in_order(lines), axis, call.flag("exclusive")));
        };
        return axes.count() == 1 ? along(x[0], std::countr_zero(axes.to_ullong()))
                                 : from_rows(along(as_rows(x[0], axes), 1), x[0].shape(), axes);
      })
      .sample({SampleInput{{3, 5, 12}, -2, 2}}, {{"axis", 1}, {"exclusive", true}, {"reverse", true}})
      .sample({SampleInput{{3, 5}, -2, 2}});
}

Expr entropy(const Expr& x) {
  const Expr p = in_wide_type(x);
  return -row_sum(p * log(select(p == 0, 1, p)));
}

void declare_entropies(Registry& registry) {
  const auto declare = [&](const char* name, const char* doc, int64_t number, Expr (*formula)(const Expr&)) {
    for (Sample& sample : as_reduction(declare_reduction(registry, name, doc, ResultType::Floating, formula))
                              .legacy(ReduceFloat, number)
                              .samples)
      sample.inputs[0] = SampleInput{sample.inputs[0]->shape, 0.1, 0.9};
  };
  declare("entropy", "-sum(x log(x)).", 8, entropy);
  declare("logentropy", "The logarithm of entropy.", 9, [](const Expr& x) { return log(entropy(x)); });
  declare("shannonentropy", "entropy, in bits.", 10, [](const Expr& x) { return entropy(x) * std::numbers::log2e; });
}

void declare_magnitudes(Registry& registry) {
  as_reduction(declare_reduction(registry, "amean", "The mean magnitude.", ResultType::Floating,
                                 [](const Terms& x, const Call&) { return row_mean(x, abs(in_wide_type(x[0]))); }))
      .legacy(ReduceFloat, 1);
  as_reduction(declare_reduction(registry, "reduce_norm_max", "The largest magnitude, in a floating type.",
                                 ResultType::Floating,
                                 [](const Expr& x) { return max(row_max(abs(in_wide_type(x))), 0); }))
      .also({"reduce_normmax"})
      .legacy(ReduceFloat, 4);
  as_reduction(declare_reduction(registry, "asum", "The sum of magnitudes, in the type of x.", ResultType::SameType,
                                 [](const Expr& x) { return row_sum(abs(countable(x))); }))
      .legacy(ReduceSame, 4);
  as_reduction(declare_reduction(registry, "amax", "The largest magnitude.", ResultType::SameType, [](const Expr& x) {
    return max(row_max(abs(x)), 0);
  })).legacy(ReduceSame, 5);
  as_reduction(declare_reduction(registry, "amin", "The smallest magnitude.", ResultType::SameType, [](const Expr& x) {
    return row_min(abs(x));
  })).legacy(ReduceSame, 6);
  as_reduction(declare_position(registry, "argamax", "largest magnitude", abs, row_max)).position("dtype", darg(0));
  as_reduction(declare_position(registry, "argamin", "smallest magnitude", abs, row_min)).position("dtype", darg(0));
}

void declare_tests(Registry& registry) {
  as_reduction(declare_reduction(registry, "countZero", "How many elements are zero.", ResultType::Own,
                                 [](const Expr& x) { return row_sum(countable(x == 0)); }))
      .legacy(ReduceLong, 1);
  as_reduction(declare_reduction(registry, "hasnan", "Whether any element is NaN.", ResultType::Own, [](const Expr& x) {
    return row_max(is_nan(x));
  })).legacy(ReduceBool, 4);
  as_reduction(
      declare_reduction(registry, "hasinf", "Whether any element is infinite.", ResultType::Own,
                        [](const Expr& x) { return row_max(abs(x) == std::numeric_limits<double>::infinity()); }))
      .legacy(ReduceBool, 5);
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
  declare_nd4j_scan(registry, "cumsum", "sum", running_sum);
  declare_nd4j_scan(registry, "cumprod", "product", running_product);
  declare_entropies(registry);
  declare_magnitudes(registry);
  declare_tests(registry);
}

}  // namespace ndg::core

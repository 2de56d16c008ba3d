// Ops that depend on the order of the elements' values.
#include <cmath>

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

Vars top_k(const Inputs& x, const Call& call) {
  const int64_t axis = call.integer("axis");
  const Var rows = move_axis(x[0], axis, -1);
  Var indices = invoke("argsort", {rows}, {{"count", call.get("k")}, {"descending", call.get("largest")}});
  if (!call.flag("sorted"))
    indices = invoke("take_along_axis", {indices, invoke("argsort", {indices})}, {{"axis", -1}});
  return {move_axis(invoke("take_along_axis", {rows, indices}, {{"axis", -1}}), -1, axis),
          move_axis(indices, -1, axis)};
}

Var nth_element(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  const Dim& n = call.size("n");
  require(n >= 0 && n < x[0].size(-1), "attribute 'n': expected 0 to {}, got {}", x[0].size(-1) - 1, n);
  return pick(invoke("top_k", {x[0]}, {{"k", n + 1}, {"largest", call.get("descending")}}), -1, n);
}

Var in_top_k(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_shape(1, {x[0].size(0)});
  const Var own = invoke("take_along_axis", {x[0], expand(x[1], 1)}, {{"axis", 1}});
  const Var better = reduce("countNonZero", invoke("greater", {x[0], own}), {1});
  return invoke("boolean_and",
                {invoke("less", {better, size_value(x.builder, call.size("k"))}), invoke("isfinite", {flat(own)})});
}

Var percentile(const Inputs& x, const Call& call) {
  enum Rounding { Lower, Higher, Nearest };
  const AxisSet axes = chosen_axes(call, x[0].rank());
  const Var rows = with_axes_last(x[0], axes);
  const double q = call.number("q");
  const double rounding = call.number("interpolation");
  require(q >= 0 && q <= 100, "attribute 'q': expected 0 to 100, got {}", q);
  require(rounding >= 0 && rounding <= 2, "attribute 'interpolation': expected 0 to 2, got {}", rounding);
  require(rows.size(-1) > 0, "the axes to reduce are empty, in the shape {}", x[0].shape());
  const double position = static_cast<double>(rows.size(-1).value() - 1) * q / 100;
  const auto mode = static_cast<Rounding>(rounding);
  const double whole = mode == Lower ? std::floor(position) : std::ceil(mode == Higher ? position : position - 0.5);
  const Var result = invoke("nth_element", {rows}, {{"n", static_cast<int64_t>(whole)}});
  return call.flag("keep_dims") ? reshape(result, with_ones_at(x[0].shape(), axes)) : result;
}

Var invert_permutation(const Inputs& x, const Call& /*call*/) {
  const Var all = flat(x[0]);
  const Var indices = invoke("argsort", {all});
  const Var is_met = invoke("equals", {take(all, indices, 0), count_to(x.builder, all.size(0))});
  return only_if(reshape(cast(indices, x[0].dtype()), x[0].shape()), is_met, "input 'x': expected each index once");
}

void declare_order_test(Registry& registry, const char* name, const char* doc, const char* comparison) {
  registry.declare(name, doc)
      .inputs({"x"})
      .composite([comparison](const Inputs& x, const Call&) {
        const Var all = flat(x[0]);
        return invoke("all",
                      {invoke(comparison, {slice_as_python(all, 0, {}, -1, 1), slice_as_python(all, 0, 1, {}, 1)})});
      })
      .sample({SampleInput{{1, 2}}});
}

}  // namespace

void declare_nd4j_top_k(Registry& registry) {
  registry
      .declare(
          "top_k",
          "The k largest or smallest elements along an axis, and their indices. Unless sorted, they keep the order "
          "that they have in x.")
      .inputs({"x"})
      .attributes({attr::integer("k", 1).iarg(0).or_input(1), attr::integer("axis", -1), attr::flag("largest", true),
                   attr::flag("sorted", true).barg(0)})
      .composite(top_k)
      .sample({SampleInput{{3, 12, 5}}}, {{"k", 4}, {"axis", 1}});

  registry
      .declare("nth_element",
               "The element that would be at index n of each row along the last axis, if that were sorted.")
      .inputs({"x"})
      .attributes({attr::integer("n").or_input(1), attr::flag("descending").iarg(0)})
      .composite(nth_element)
      .sample({SampleInput{{3, 12}}}, {{"n", 4}});

  registry
      .declare("in_top_k", "Whether each row's target is finite, and fewer than k of its scores are above that one.")
      .inputs({"scores", {"targets", TypeSet::Integer}})
      .attributes({attr::integer("k", 1).iarg(0).or_input(2)})
      .composite(in_top_k)
      .sample({SampleInput{{7, 5}}, SampleInput{{7}, 0, 5, DType::Int32}}, {{"k", 2}});

  registry
      .declare("percentile",
               "The element that is q percent of the way through the sorted axes, or with axes unset through all. "
               "Between two, interpolation is 0 for the lower, 1 for the higher and 2 for the nearer.")
      .inputs({"x"})
      .attributes({attr::integers("axes").iargs().optional(), attr::number("q").targ(0),
                   attr::number("interpolation", 2).targ(1), attr::flag("keep_dims").targ(2)})
      .composite(percentile)
      .sample({SampleInput{{3, 5, 12}}}, {{"q", 40}, {"axes", Axes{0, 2}}, {"keep_dims", true}});

  registry.declare("invert_permutation", "For each number, its index in x, in C order.")
      .also({"InvertPermutation"})
      .inputs({"x"})
      .composite(invert_permutation)
      .sample({SampleInput{{1}, 0, 1, DType::Int32}});

  declare_order_test(registry, "is_non_decreasing", "Whether no element is below the one before it, in C order.",
                     "less_equal");
  declare_order_test(registry, "is_strictly_increasing", "Whether each element is above the one before it, in C order.",
                     "less");
}

}  // namespace ndg::core

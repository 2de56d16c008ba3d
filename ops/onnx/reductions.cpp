#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

// This applies any core reduction over the axes of one call.
struct Over {
  const Call& call;

  Var operator()(const char* core, const Var& x) const {
    const bool reduces_all = call.sizes("axes").empty() && !call.flag("noop_with_empty_axes");
    return invoke(core, {x},
                  {{"axes", reduces_all ? AttributeValue() : call.get("axes")}, {"keep_dims", call.get("keepdims")}});
  }
};

Var as_64_bits(const Var& integers) {
  return cast(integers, integers.dtype() == DType::UInt64 ? DType::UInt64 : DType::Int64);
}
Var as_real(const Var& x) { return is_floating(x.dtype()) ? widened(x) : cast(x, DType::Float64); }

// Quotients and remainders are summed apart, so that nothing overflows. The mean is cut toward zero.
Var mean(const Var& x, Over over) {
  if (is_floating(x.dtype())) return over("reduce_mean", x);
  const Var terms = as_64_bits(x);
  const Dim rows = product(over("reduce_sum", terms).shape());
  const Var count = cast(size_value(x.builder(), product(x.shape()) / max(rows, 1)), terms.dtype());
  return compute(
      "integer mean", {over("reduce_sum", terms / count), over("reduce_sum", invoke("fmod", {terms, count})), count},
      [](Terms& t) {
        const Expr whole = t[0] + t[1] / t[2];
        const Expr rest = t[1] % t[2];
        return select((whole > 0) & (rest < 0), whole - 1, select((whole < 0) & (rest > 0), whole + 1, whole));
      });
}

// For integers, a step of Newton's method corrects float64's root. Squares may wrap, as their difference is small.
Var norm(const Var& x, Over over) {
  if (is_floating(x.dtype())) return over("reduce_norm2", x);
  const Var terms = as_64_bits(x);
  const Var estimate = cast(over("reduce_norm2", as_real(x)), terms.dtype());
  return compute("integer root", {estimate, over("reduce_sum", terms * terms)}, [](Terms& t) {
    constexpr int64_t kMaxCorrected = int64_t{1} << 56;
    const auto excess = [&](const Expr& root) { return cast(t[1], DType::Int64) - root * root; };
    const Expr first = cast(t[0], DType::Int64);
    const Expr step = excess(first) / (2 * first);
    const Expr second = first + select(excess(first) % (2 * first) < 0, step - 1, step);
    return select(t[0] < kMaxCorrected, cast(select(excess(second) < 0, second - 1, second), t[0].dtype()), t[0]);
  });
}

void declare_reduction(Registry& registry, const char* name, const char* doc, Var (*reduce)(const Var&, Over)) {
  declare(
      registry, name, doc, "data axes?",
      {attr::integers("axes", Axes()).or_input(1), attr::flag("keepdims", true), attr::flag("noop_with_empty_axes")})
      .composite([reduce](const Inputs& x, const Call& call) { return cast(reduce(x[0], {call}), x[0].dtype()); })
      .sample({floats({2, 3, 5}, 0.5, 2)}, {{"axes", Axes{0, 2}}})
      .sample({int64s({3, 5}, 1, 4)});
}

void declare_search(Registry& registry, const char* name, const char* doc, const char* core) {
  declare(registry, name, doc, "data",
          {attr::integer("axis", 0), attr::flag("keepdims", true), attr::flag("select_last_index")})
      .composite([core](const Inputs& x, const Call& call) {
        const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
        const NamedAttributes attributes = {{"axes", axis}, {"keep_dims", call.get("keepdims")}};
        if (!call.flag("select_last_index")) return invoke(core, {x[0]}, attributes);
        return size_value(x.builder, x[0].size(axis) - 1) -
               invoke(core, {invoke("reverse", {x[0]}, {{"axes", axis}})}, attributes);
      })
      .sample({floats({3, 5})}, {{"axis", 1}, {"select_last_index", true}});
}

// Before opset 13, a row was all the axes from `axis` on.
void declare_row_function(Registry& registry, const char* name, const char* doc,
                          Var (*function)(const Var&, int64_t axis)) {
  declare(registry, name, doc, "input", {attr::integer("axis").optional(), attr::integer("opset")})
      .composite([function](const Inputs& x, const Call& call) {
        const bool is_old = call.integer("opset") < 13;
        const int64_t rank = x[0].rank();
        const int64_t axis = checked_axis(call.has("axis") ? call.integer("axis") : is_old ? 1 : -1, rank);
        if (!is_old) return function(x[0], axis);
        const Dims shape = x[0].shape();
        return reshape(
            function(reshape(x[0], joined(slice(shape, 0, axis), {product(slice(shape, axis, rank))})), axis), shape);
      })
      .sample({floats({3, 5})}, {{"opset", kNewestOpset}})
      .sample({floats({2, 3, 5})}, {{"opset", 11}});
}

Var hardmax(const Var& x, int64_t axis) {
  const Var winners = invoke("argmax", {x}, {{"axes", axis}, {"keep_dims", true}});
  return cast(invoke("equals", {winners, along_axis(count_to(x.builder(), x.size(axis)), axis, x.rank())}), x.dtype());
}

// Each round doubles how far back an element reaches, as in Hillis and Steele's scan.
Var log_cumulative_sum_exp(const Inputs& x, const Call& call) {
  const int64_t axis = checked_axis(call.integer("axis"), x[0].rank());
  Var totals = widened(x[0]);
  const Var nothing = number_like(totals, Scalar::lowest(floating(totals.dtype())));
  for (int64_t reach = 1; reach < totals.size(axis); reach *= 2) {
    totals = compute("log of sum", {totals, pad_axis(totals, axis, reach, -reach, nothing)}, [](Terms& t) {
      const Expr larger = max(t[0], t[1]);
      const Expr is_finite = larger - larger == 0;
      return select(is_finite, larger + log1p(exp(select(is_finite, min(t[0], t[1]) - larger, 0))), larger);
    });
  }
  return cast(totals, x[0].dtype());
}

void declare_scan(Registry& registry, const char* name, const char* doc, const char* core) {
  declare(registry, name, doc, "x axis",
          {attr::integer("axis").or_input(1), attr::flag("exclusive"), attr::flag("reverse")})
      .composite([core](const Inputs& x, const Call& call) {
        return invoke(
            core, {x[0]},
            {{"axis", call.get("axis")}, {"exclusive", call.get("exclusive")}, {"reverse", call.get("reverse")}});
      })
      .sample({floats({3, 5}, -2, 2), all_equal({}, 1)}, {{"axis", 1}});
}

}  // namespace

void declare_reductions(Registry& registry) {
  declare_reduction(registry, "ReduceL1", "The sum of magnitudes over some axes.",
                    [](const Var& x, Over over) { return over("reduce_sum", invoke("abs", {widened(x)})); });
  declare_reduction(registry, "ReduceL2", "The Euclidean norm over some axes.", norm);
  declare_reduction(registry, "ReduceLogSum", "The logarithm of the sum over some axes.",
                    [](const Var& x, Over over) { return invoke("log", {over("reduce_sum", as_real(x))}); });
  declare_reduction(registry, "ReduceLogSumExp", "The logarithm of the sum of exponentials over some axes.",
                    [](const Var& x, Over over) { return over("reduce_logsumexp", as_real(x)); });
  declare_reduction(registry, "ReduceMax", "The max over some axes.",
                    [](const Var& x, Over over) { return over("reduce_max", x); });
  declare_reduction(registry, "ReduceMean", "The mean over some axes.", mean);
  declare_reduction(registry, "ReduceMin", "The min over some axes.",
                    [](const Var& x, Over over) { return over("reduce_min", x); });
  declare_reduction(registry, "ReduceProd", "The product over some axes.",
                    [](const Var& x, Over over) { return over("reduce_prod", x); });
  declare_reduction(registry, "ReduceSum", "The sum over some axes.",
                    [](const Var& x, Over over) { return over("reduce_sum", x); });
  declare_reduction(registry, "ReduceSumSquare", "The sum of squares over some axes.",
                    [](const Var& x, Over over) { return over("reduce_sum", invoke("square", {widened(x)})); });
  declare_search(registry, "ArgMax", "The index of the max along an axis.", "argmax");
  declare_search(registry, "ArgMin", "The index of the min along an axis.", "argmin");
  declare_row_function(registry, "Softmax", "Exponentials that add up to 1 along an axis.",
                       [](const Var& x, int64_t axis) { return invoke("softmax", {x}, {{"axis", axis}}); });
  declare_row_function(registry, "LogSoftmax", "The logarithm of Softmax.",
                       [](const Var& x, int64_t axis) { return invoke("log_softmax", {x}, {{"axis", axis}}); });
  declare_row_function(registry, "Hardmax", "1 at the first max along an axis, and 0 elsewhere.", hardmax);
  declare_scan(registry, "CumSum", "The running sum along an axis.", "cumsum");
  declare_scan(registry, "CumProd", "The running product along an axis.", "cumprod");
  declare(registry, "LogCumSumExp", "The logarithm of the running sum of exponentials along an axis.", "X",
          {attr::integer("axis", 0)})
      .composite(log_cumulative_sum_exp)
      .sample({floats({3, 5})}, {{"axis", 1}});
}

}  // namespace ndg::core::onnx

#include <numbers>

#include "ops/axes.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/row_mean.h"

namespace ndg::core {
namespace {

using enum LegacyType;

Expr countable(const Expr& x) { return x.dtype() == DType::Bool ? cast(x, DType::Int64) : x; }

Expr variance(const Terms& x, const Call& call) {
  const Expr deviation = in_wide_type(x[0]) - row_mean(x, in_wide_type(x[0]));
  const Dim freedom = max(x.row_length() - (call.flag("bias_corrected") ? 1 : 0), 0);
  return row_sum(deviation * deviation) / Terms::number(freedom);
}

// NaN counts as the extreme, as it does in finding it.
Expr first_position_of(const Terms& x, const Call& call, const Expr& value, const Expr& extreme) {
  const DType dtype = call.dtype("dtype");
  require(is_integer(dtype), "attribute 'dtype': expected an integer type, got {}", dtype);
  require(x.row_length() > 0, "the axes to reduce are empty, in the shape {}", x.shape());
  require(core::Scalar(x.row_length().current() - 1).fits(dtype), "attribute 'dtype': {} cannot number {} elements",
          dtype, x.row_length());
  const Expr matches = is_floating(value.dtype()) ? (value == extreme) | is_nan(value) : value == extreme;
  return cast(row_min(select(matches, x.position_in_row(), std::numeric_limits<int64_t>::max())), dtype);
}

enum class Result { SameType, Floating, Own };

OpDecl& declare_reduction(Registry& registry, const char* name, const char* doc, Result result,
                          const std::function<Expr(const Terms&, const Call&)>& formula) {
  const SampleInput block{{3, 5, 20}, -2, 2};
  return registry.declare(name, fmt::format("{} With axes unset, over all of them.", doc))
      .inputs({"x"})
      .attributes({attr::integers("axes").iargs().or_input(1).optional(), attr::flag("keep_dims").barg(0).targ(0)})
      .expression([formula, result](Terms& x, const Call& call) {
        x.reduce_over(chosen_axes(call, x.rank()), call.flag("keep_dims"));
        const Expr value = formula(x, call);
        if (result == Result::Own) return value;
        return cast(value, result == Result::Floating ? floating(x[0].dtype()) : countable(x[0]).dtype());
      })
      .sample({block}, {{"axes", Axes{2}}})
      .sample({block}, {{"axes", Axes{0}}, {"keep_dims", true}})
      .sample({block}, {{"axes", Axes{0, -1}}})
      .sample({SampleInput{{7, 2}, -2, 2}})
      .sample({SampleInput{{}}});
}

OpDecl& declare_reduction(Registry& registry, const char* name, const char* doc, Result result,
                          Expr (*formula)(const Expr&)) {
  return declare_reduction(registry, name, doc, result,
                           [formula](const Terms& x, const Call&) { return formula(x[0]); });
}

// Its derivatives at 0 are 0, as is usual for a norm.
Expr root(const Expr& squares) { return select(squares == 0, 0, sqrt(select(squares == 0, 1, squares))); }

Expr sum_of_squares(const Expr& x) {
  const Expr wide = in_wide_type(x);
  return row_sum(wide * wide);
}

Expr log_sum_exp(const Expr& x) {
  const Expr wide = in_wide_type(x);
  const Expr largest = row_max(wide);
  const Expr shift = select(abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
  return log(row_sum(exp(wide - shift))) + shift;
}

Expr entropy(const Expr& x) {
  const Expr p = in_wide_type(x);
  return -row_sum(p * log(select(p == 0, 1, p)));
}

void declare_entropies(Registry& registry) {
  const auto declare = [&](const char* name, const char* doc, int64_t number, Expr (*formula)(const Expr&)) {
    for (Sample& sample :
         declare_reduction(registry, name, doc, Result::Floating, formula).legacy(ReduceFloat, number).samples)
      sample.inputs[0] = SampleInput{sample.inputs[0]->shape, 0.1, 0.9};
  };
  declare("entropy", "-sum(x log(x)).", 8, entropy);
  declare("logentropy", "The logarithm of entropy.", 9, [](const Expr& x) { return log(entropy(x)); });
  declare("shannonentropy", "entropy, in bits.", 10, [](const Expr& x) { return entropy(x) * std::numbers::log2e; });
}

void declare_magnitudes(Registry& registry) {
  declare_reduction(registry, "amean", "The mean magnitude.", Result::Floating, [](const Terms& x, const Call&) {
    return row_mean(x, abs(in_wide_type(x[0])));
  }).legacy(ReduceFloat, 1);
  declare_reduction(registry, "reduce_norm_max", "The largest magnitude, in a floating type.", Result::Floating,
                    [](const Expr& x) { return max(row_max(abs(in_wide_type(x))), 0); })
      .also({"reduce_normmax"})
      .legacy(ReduceFloat, 4);
  declare_reduction(registry, "asum", "The sum of magnitudes, in the type of x.", Result::SameType, [](const Expr& x) {
    return row_sum(abs(countable(x)));
  }).legacy(ReduceSame, 4);
  declare_reduction(registry, "amax", "The largest magnitude.", Result::SameType, [](const Expr& x) {
    return max(row_max(abs(x)), 0);
  }).legacy(ReduceSame, 5);
  declare_reduction(registry, "amin", "The smallest magnitude.", Result::SameType, [](const Expr& x) {
    return row_min(abs(x));
  }).legacy(ReduceSame, 6);
}

void declare_position(Registry& registry, const char* name, const char* extreme, Expr (*key)(const Expr&),
                      Expr (*find)(const Expr&)) {
  declare_reduction(registry, name,
                    fmt::format("The position of the first {}, counted in C order over the axes.", extreme).c_str(),
                    Result::Own,
                    [=](const Terms& x, const Call& call) {
                      const Expr value = key(x[0]);
                      return first_position_of(x, call, value, find(value));
                    })
      .attributes({attr::dtype("dtype", DType::Int64).darg(0)});
}

void declare_moments(Registry& registry) {
  declare_reduction(registry, "reduce_mean", "The mean.", Result::Floating,
                    [](const Terms& x, const Call&) { return row_mean(x, in_wide_type(x[0])); })
      .legacy(ReduceFloat, 0)
      .known_as(ops::reduce_mean);
  declare_reduction(registry, "reduce_variance", "The variance, divided by n - 1 if bias_corrected.", Result::Floating,
                    variance)
      .attributes({attr::flag("bias_corrected").barg(1).targ(1)})
      .legacy(SummaryStats, 0)
      .known_as(ops::reduce_variance);
  declare_reduction(registry, "reduce_stdev", "The square root of reduce_variance.", Result::Floating,
                    [](const Terms& x, const Call& call) { return root(variance(x, call)); })
      .attributes({attr::flag("bias_corrected").barg(1).targ(1)})
      .legacy(SummaryStats, 1);
  declare_reduction(registry, "reduce_norm1", "The sum of magnitudes.", Result::Floating, [](const Expr& x) {
    return row_sum(abs(in_wide_type(x)));
  }).legacy(ReduceFloat, 2);
  declare_reduction(registry, "reduce_norm2", "The Euclidean norm.", Result::Floating, [](const Expr& x) {
    return root(sum_of_squares(x));
  }).legacy(ReduceFloat, 3);
  declare_reduction(registry, "reduce_sqnorm", "The sum of squares.", Result::Floating, sum_of_squares)
      .legacy(ReduceFloat, 7);
  declare_reduction(registry, "reduce_logsumexp", "log(sum(e^x)), without overflow.", Result::Floating, log_sum_exp);
}

}  // namespace

void declare_reductions(Registry& registry) {
  declare_reduction(registry, "reduce_sum", "The sum.", Result::SameType,
                    [](const Expr& x) { return row_sum(countable(x)); })
      .legacy(ReduceSame, 0)
      .known_as(ops::reduce_sum);
  declare_reduction(registry, "reduce_max", "The largest element, or NaN if there is one.", Result::Own,
                    [](const Expr& x) { return cast(row_max(x), x.dtype()); })
      .legacy(ReduceSame, 1)
      .known_as(ops::reduce_max);
  declare_reduction(registry, "reduce_min", "The smallest element, or NaN if there is one.", Result::Own,
                    [](const Expr& x) { return cast(row_min(x), x.dtype()); })
      .legacy(ReduceSame, 2);
  declare_reduction(registry, "reduce_prod", "The product.", Result::SameType,
                    [](const Expr& x) { return row_product(countable(x)); })
      .legacy(ReduceSame, 3)
      .known_as(ops::reduce_prod);
  declare_reduction(registry, "any", "Whether any element is non-zero.", Result::Own, [](const Expr& x) {
    return row_max(x != 0);
  }).legacy(ReduceBool, 0);
  declare_reduction(registry, "all", "Whether every element is non-zero.", Result::Own,
                    [](const Expr& x) { return row_min(x != 0); })
      .legacy(ReduceBool, 1)
      .known_as(ops::reduce_all);
  declare_reduction(registry, "countNonZero", "How many elements are non-zero.", Result::Own, [](const Expr& x) {
    return row_sum(countable(x != 0));
  }).legacy(ReduceLong, 0);
  declare_reduction(registry, "countZero", "How many elements are zero.", Result::Own, [](const Expr& x) {
    return row_sum(countable(x == 0));
  }).legacy(ReduceLong, 1);
  declare_reduction(registry, "hasnan", "Whether any element is NaN.", Result::Own, [](const Expr& x) {
    return row_max(is_nan(x));
  }).legacy(ReduceBool, 4);
  declare_reduction(registry, "hasinf", "Whether any element is infinite.", Result::Own, [](const Expr& x) {
    return row_max(abs(x) == std::numeric_limits<double>::infinity());
  }).legacy(ReduceBool, 5);
  declare_moments(registry);
  declare_magnitudes(registry);
  declare_entropies(registry);

  const auto itself = [](const Expr& x) { return x; };
  declare_position(registry, "argmax", "largest element", itself, row_max);
  declare_position(registry, "argmin", "smallest element", itself, row_min);
  declare_position(registry, "argamax", "largest magnitude", abs, row_max);
  declare_position(registry, "argamin", "smallest magnitude", abs, row_min);
}

}  // namespace ndg::core

// The reductions, each as one expression over the rows that the chosen axes span.
#include "ops/core/reductions.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/row_mean.h"

namespace ndg::core {
namespace {

Expr variance(const Terms& x, const Call& call) {
  const Expr deviation = in_wide_type(x[0]) - row_mean(x, in_wide_type(x[0]));
  const Dim freedom = max(x.row_length() - (call.flag("bias_corrected") ? 1 : 0), 0);
  return row_sum(deviation * deviation) / x.number(freedom);
}

// The derivatives of this square root at 0 are 0, as is usual for a norm.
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

void declare_moments(Registry& registry) {
  declare_reduction(registry, "reduce_mean", "The mean.", ResultType::Floating, [](const Terms& x, const Call&) {
    return row_mean(x, in_wide_type(x[0]));
  }).known_as(ops::reduce_mean);
  declare_reduction(registry, "reduce_variance", "The variance, divided by n - 1 if bias_corrected.",
                    ResultType::Floating, variance)
      .attributes({attr::flag("bias_corrected")})
      .known_as(ops::reduce_variance);
  declare_reduction(registry, "reduce_stdev", "The square root of reduce_variance.", ResultType::Floating,
                    [](const Terms& x, const Call& call) { return root(variance(x, call)); })
      .attributes({attr::flag("bias_corrected")});
  declare_reduction(registry, "reduce_norm1", "The sum of magnitudes.", ResultType::Floating,
                    [](const Expr& x) { return row_sum(abs(in_wide_type(x))); });
  declare_reduction(registry, "reduce_norm2", "The Euclidean norm.", ResultType::Floating,
                    [](const Expr& x) { return root(sum_of_squares(x)); });
  declare_reduction(registry, "reduce_sqnorm", "The sum of squares.", ResultType::Floating, sum_of_squares);
  declare_reduction(registry, "reduce_logsumexp", "log(sum(e^x)), without overflow.", ResultType::Floating,
                    log_sum_exp);
}

}  // namespace

void declare_reductions(Registry& registry) {
  declare_reduction(registry, "reduce_sum", "The sum.", ResultType::SameType, [](const Expr& x) {
    return row_sum(countable(x));
  }).known_as(ops::reduce_sum);
  declare_reduction(registry, "reduce_max", "The largest element, or NaN if there is one.", ResultType::Own,
                    [](const Expr& x) { return cast(row_max(x), x.dtype()); })
      .known_as(ops::reduce_max);
  declare_reduction(registry, "reduce_min", "The smallest element, or NaN if there is one.", ResultType::Own,
                    [](const Expr& x) { return cast(row_min(x), x.dtype()); });
  declare_reduction(registry, "reduce_prod", "The product.", ResultType::SameType, [](const Expr& x) {
    return row_product(countable(x));
  }).known_as(ops::reduce_prod);
  declare_reduction(registry, "any", "Whether any element is non-zero.", ResultType::Own,
                    [](const Expr& x) { return row_max(x != 0); });
  declare_reduction(registry, "all", "Whether every element is non-zero.", ResultType::Own, [](const Expr& x) {
    return row_min(x != 0);
  }).known_as(ops::reduce_all);
  declare_reduction(registry, "countNonZero", "How many elements are non-zero.", ResultType::Own,
                    [](const Expr& x) { return row_sum(countable(x != 0)); });
  declare_moments(registry);

  const auto itself = [](const Expr& x) { return x; };
  declare_position(registry, "argmax", "largest element", itself, row_max);
  declare_position(registry, "argmin", "smallest element", itself, row_min);
}

}  // namespace ndg::core

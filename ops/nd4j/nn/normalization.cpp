// Scaling arrays down to a norm.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

double checked_limit(const Call& call) {
  const double limit = call.number("limit");
  require(limit >= 0, "attribute 'limit': expected 0 or more, got {}", limit);
  return limit;
}

void declare_by_rows(Registry& registry, const char* name, const char* doc, bool averages) {
  registry
      .declare(name, fmt::format("x, scaled down so that {} is at most limit. With axes unset, over all of them.", doc))
      .inputs({{"x", TypeSet::Floating}})
      .attributes({attr::number("limit").targ(0), attr::integers("axes").iargs().optional()})
      .expression([averages](Terms& x, const Call& call) {
        x.reduce_over(chosen_axes(call, x.rank()));
        const Expr value = cast(x[0], compute_type(x[0].dtype()));
        const Expr limit =
            Expr::parameter(checked_limit(call) * static_cast<double>(averages ? x.row_length().current() : 1));
        const Expr norm = sqrt(row_sum(value * value));
        return cast(value * select(norm <= limit, 1, limit / norm), x[0].dtype());
      })
      .sample({SampleInput{{3, 5, 12}}}, {{"limit", averages ? 0.6 : 8}, {"axes", 2}})
      .sample({SampleInput{{7, 2}}}, {{"limit", 0.1}});
}

Vars clip_by_global_norm(const Inputs& x, const Call& call) {
  const double limit = checked_limit(call);
  Vars squares;
  for (const Var& each : x.all)
    squares.push_back(invoke("reduce_sqnorm", {cast(each, compute_type(call.common_dtype()))}));
  const Var norm = invoke("sqrt", {invoke("mergeadd", squares)});
  const Var is_within = invoke("lessthanorequal_scalar", {norm}, {{"scalar", limit}});
  const Var one = number_like(norm, 1);
  const Var factor = select(is_within, one, number_like(norm, limit) / select(is_within, one, norm));
  Vars results;
  for (const Var& each : x.all) results.push_back(cast(each * factor, each.dtype()));
  results.push_back(cast(norm, call.common_dtype()));
  return results;
}

}  // namespace

void declare_nd4j_normalization(Registry& registry) {
  declare_by_rows(registry, "clipbynorm", "its Euclidean norm over some axes", false);
  declare_by_rows(registry, "clipbyavgnorm", "its Euclidean norm over some axes, divided by the count of elements,",
                  true);
  registry
      .declare("clip_by_global_norm",
               "The arrays, scaled down together so that the Euclidean norm of them all is at most limit, and then the "
               "norm that they had.")
      .inputs({variadic("arrays", TypeSet::Floating)})
      .attributes({attr::number("limit").targ(0)})
      .composite(clip_by_global_norm)
      .sample({SampleInput{{3, 12}}, SampleInput{{5}}}, {{"limit", 2}});
}

}  // namespace ndg::core

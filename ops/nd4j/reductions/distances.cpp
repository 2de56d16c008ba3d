// Reductions of two arrays.
#include "ops/axes.h"
#include "ops/families.h"
#include "ops/integers.h"
#include "ops/rows.h"

namespace ndg::core {
namespace {

// Integers reach a formula as they are, so that their differences are exact.
using RowFormula = Expr (*)(const Expr& x, const Expr& y, const Terms&, const Call&);

// One row's worth of y serves for every row of x.
Var fitted_operand(const Inputs& x, const Call& call, AxisSet axes) {
  const Dims row = with_ones_at(x[0].shape(), ~axes);
  if (x[1].shape() != x[0].shape() && call.has("axes") && product(x[1].shape()) == product(row))
    return reshape(x[1], row);
  call.expect_shape(1, x[0].shape());
  return x[1];
}

Var reduce_pair(const OpDecl& by_rows, const Inputs& x, const Call& call) {
  Attributes attributes = call;
  const AxisSet axes = chosen_axes(call, x[0].rank());
  if (!call.flag("all_pairs"))
    return x.builder.call(by_rows, {x[0], fitted_operand(x, call, axes)}, attributes).front();
  const Var first = as_rows(x[0], axes);
  const Var second = as_rows(x[1], chosen_axes(call, x[1].rank()));
  require(first.size(1) == second.size(1), "input 'y': expected rows of {}, got {}", first.size(1), second.size(1));
  attributes.set(attributes.index_of("axes"), 2);
  attributes.set(attributes.index_of("keep_dims"), false);
  return x.builder.call(by_rows, {expand(first, 1), second}, attributes).front();
}

OpDecl& declare_distance(Registry& registry, const char* name, const char* doc, int64_t number, RowFormula formula,
                         std::initializer_list<AttributeSpec> more = {}) {
  const SampleInput block{{3, 5, 12}, 1, 4};
  OpDecl& op =
      registry
          .declare(name, fmt::format("{} It is over some axes, or with axes unset over all. With all_pairs, it is "
                                     "a matrix for each row of x against each of y.",
                                     doc))
          .inputs({"x", "y"})
          .attributes({attr::integers("axes").iargs().or_input(2).optional(), attr::flag("keep_dims").barg(0),
                       attr::flag("all_pairs")})
          .attributes(more);
  const auto by_rows = std::make_shared<OpDecl>(op);
  by_rows->not_in_nd4j().expression([formula](Terms& x, const Call& call) {
    x.reduce_over(chosen_axes(call, x.rank()), call.flag("keep_dims"));
    const auto operand = [&](size_t input) {
      return is_floating(call.common_dtype()) ? in_wide_type(x[input]) : x[input];
    };
    return cast(formula(operand(0), operand(1), x, call), floating(call.common_dtype()));
  });
  return op.composite([by_rows](const Inputs& x, const Call& call) { return reduce_pair(*by_rows, x, call); })
      .legacy(LegacyType::ReducePair, number)
      .sample({block, block}, {{"axes", Axes{0, 2}}, {"keep_dims", true}})
      .sample({block, SampleInput{{2, 2, 12}, 1, 4}}, {{"axes", 2}, {"all_pairs", true}});
}

Expr dot(const Expr& x, const Expr& y) { return row_sum(in_wide_type(x) * in_wide_type(y)); }

Expr cosine(const Expr& x, const Expr& y, const Terms& /*terms*/, const Call& /*call*/) {
  return dot(x, y) / (sqrt(dot(x, x)) * sqrt(dot(y, y)));
}

// The derivatives at 0 are 0, as is usual for a norm.
Expr euclidean(const Expr& x, const Expr& y, const Terms& /*terms*/, const Call& /*call*/) {
  const Expr gap = is_floating(x.dtype()) ? x - y : gap_between(x, y);
  const Expr squares = dot(gap, gap);
  return select(squares == 0, 0, sqrt(select(squares == 0, 1, squares)));
}

}  // namespace

void declare_nd4j_distances(Registry& registry) {
  declare_distance(registry, "manhattan", "sum(|x - y|).", 0,
                   [](const Expr& x, const Expr& y, const Terms&, const Call&) { return row_sum(gap_between(x, y)); });
  declare_distance(registry, "euclidean", "The Euclidean norm of x - y.", 1, euclidean);
  declare_distance(registry, "cosinesimilarity", "The cosine of the angle between x and y.", 2, cosine);
  declare_distance(registry, "reduce_dot", "sum(x y).", 3,
                   [](const Expr& x, const Expr& y, const Terms&, const Call&) { return dot(x, y); });
  declare_distance(registry, "equals_with_eps", "1 if x and y are everywhere within epsilon, and else 0.", 4,
                   [](const Expr& x, const Expr& y, const Terms&, const Call& call) {
                     return row_min((x == y) | (gap_between(x, y) < call.parameter("epsilon")));
                   },
                   {attr::number("epsilon", 1e-5).targ(2)});
  declare_distance(
      registry, "cosinedistance", "1 - cosinesimilarity.", 5,
      [](const Expr& x, const Expr& y, const Terms& terms, const Call& call) { return 1 - cosine(x, y, terms, call); });
  declare_distance(registry, "jaccarddistance", "1 - sum(minimum(x, y)) / sum(maximum(x, y)).", 6,
                   [](const Expr& x, const Expr& y, const Terms&, const Call&) {
                     return 1 - row_sum(in_wide_type(min(x, y))) / row_sum(in_wide_type(max(x, y)));
                   });
  declare_distance(registry, "hammingdistance", "The fraction of elements that differ.", 7,
                   [](const Expr& x, const Expr& y, const Terms& terms, const Call&) {
                     return row_sum(cast(x != y, wide_type(x.dtype()))) / terms.number(terms.row_length());
                   });
}

}  // namespace ndg::core

// ND4J's single-head and multi-head attention, which keep time in the last axis.
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr double kMaskPenalty = 1e9;

// ND4J keeps time in the last axis, and has a mask of ones and zeros for each example's keys.
Vars nd4j_attention(const Var& queries, const Var& keys, const Var& values, size_t mask_input, const Inputs& x,
                    const Call& call) {
  Var bias;
  if (const Var mask = x[mask_input]) {
    call.expect_shape(mask_input, {keys.size(0), keys.size(-1)});
    Dims shape(keys.rank(), 1);
    shape.front() = keys.size(0);
    shape.back() = keys.size(-1);
    bias = reshape((cast(mask, compute_type(keys.dtype())) + -1) * kMaskPenalty, shape);
  }
  Vars results = invoke_all(
      x.builder, "attention", {transpose_matrices(queries), transpose_matrices(keys), transpose_matrices(values), bias},
      {{"scale", call.flag("scaled") ? AttributeValue() : 1.0}, {"with_weights", call.get("with_weights")}});
  for (Var& result : results) result = transpose_matrices(result);
  return results;
}

Vars single_head(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 3);
  call.expect_rank(1, x[0].rank());
  call.expect_rank(2, x[0].rank());
  return nd4j_attention(x[0], x[1], x[2], 3, x, call);
}

Vars multi_head(const Inputs& x, const Call& call) {
  const auto projected = [&](size_t input) {
    call.expect_rank(input, 3);
    call.expect_rank(input + 3, 3);
    const Dim heads = x[3].size(0);
    const Dim width = x[input + 3].size(1);
    call.expect_shape(input + 3, {heads, width, x[input].size(1)});
    const Var flat = matmul(reshape(x[input + 3], {heads * width, x[input].size(1)}), x[input]);
    return reshape(flat, {x[input].size(0), heads, width, x[input].size(2)});
  };
  const Vars projections = {projected(0), projected(1), projected(2)};
  Vars results = nd4j_attention(projections[0], projections[1], projections[2], 7, x, call);
  const Var heads = results[0];
  const Dim width = heads.size(1) * heads.size(2);
  call.expect_rank(6, 2);
  call.expect_shape(6, {width, x[6].size(1)});
  results[0] = matmul(transpose_matrices(x[6]), reshape(heads, {heads.size(0), width, heads.size(3)}));
  return results;
}

InputSpec real(const char* name) { return {name, TypeSet::Floating}; }
SampleInput small(const Shape& shape) { return {shape, -1, 1}; }

}  // namespace

void declare_nd4j_attention(Registry& registry) {
  const SampleInput mask{{2, 7}, 0.5, 9, DType::Bool};
  registry
      .declare("dot_product_attention",
               "attention over [batch, features, time] or [batch, heads, features, time] arrays. The mask is [batch, "
               "key time], and the "
               "weights are [..., key time, query time].")
      .inputs({real("queries"), real("keys"), real("values"), optional("mask")})
      .attributes({attr::flag("scaled", true).iarg(0), attr::flag("with_weights").iarg(1)})
      .composite(single_head)
      .sample({small({2, 8, 5}), small({2, 8, 7}), small({2, 4, 7}), mask}, {{"with_weights", true}});

  registry
      .declare("multi_head_dot_product_attention",
               "Projects [batch, features, time] arrays by [heads, width, features] weights, applies "
               "dot_product_attention, and "
               "projects the joined heads by [heads width, outputs] weights.")
      .inputs({real("queries"), real("keys"), real("values"), real("query_weights"), real("key_weights"),
               real("value_weights"), real("output_weights"), optional("mask")})
      .attributes({attr::flag("scaled", true).iarg(0), attr::flag("with_weights").iarg(1)})
      .composite(multi_head)
      .sample({small({2, 8, 5}), small({2, 6, 7}), small({2, 6, 7}), small({3, 4, 8}), small({3, 4, 6}),
               small({3, 4, 6}), small({12, 9}), mask});
}

}  // namespace ndg::core

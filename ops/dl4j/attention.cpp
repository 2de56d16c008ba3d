// The layers that DL4J defines in SameDiff: attention over [batch, features, time], and capsules.
#include "ops/dl4j/dialect.h"
#include "ops/nd4j/rnn/cells.h"

namespace ndg::core::dl4j {
namespace {

// The four projections start at input `first`, if there are any.
Var attend(const Var& queries, const Var& keys, const Var& values, const Var& mask, const Inputs& x, size_t first) {
  const Var counted = is_given(mask) ? mask : Var();
  const auto cleared = [&](const Var& steps) {
    return counted ? select(cast(spread(counted, steps, false), DType::Bool), steps, number_like(steps, 0)) : steps;
  };
  Vars inputs = {queries, cleared(keys), cleared(values)};
  for (size_t i = first; x[first] && i < first + 4; ++i) inputs.push_back(x[i]);
  inputs.push_back(counted);
  return invoke(x[first] ? "multi_head_dot_product_attention" : "dot_product_attention", inputs);
}

// One set of queries may serve a whole batch.
Var attention(const Inputs& x, const Call& call) {
  for (size_t input = 0; input < 3; ++input) call.expect_rank(input, 3);
  const Var mask = !is_given(x[3]) ? x[4] : is_given(x[4]) ? invoke("minimum", {x[3], x[4]}) : x[3];
  return attend(broadcast_to(x[0], {x[1].size(0), x[0].size(1), x[0].size(2)}), x[1], x[2], mask, x, 5);
}

// The first step has no output to attend with.
Var recurrent_attention(const Inputs& given, const Call& call) {
  enum Input : uint8_t { Sequence, Weights, RecurrentWeights, Bias, Mask, Projections };
  const Inputs x = in_one_dtype(given);
  call.expect_rank(Sequence, 3);
  call.expect_rank(Weights, 2);
  Var sums = matmul(permute(x[Sequence], {2, 0, 1}), x[Weights]);
  if (x[Bias]) sums = sums + x[Bias];
  const Var zeros = full(x.builder, {sums.dtype(), {sums.size(1), sums.size(2)}}, 0);
  const Var is_later = cast(count_to(x.builder, sums.size(0)), DType::Bool);
  const Vars results = x.builder.scan({zeros}, {sums, is_later}, [&](const Vars& now) {
    const Var attended = pick(attend(expand(now[0], 2), x[Sequence], x[Sequence], x[Mask], x, Projections), 2, 0);
    const Var output = activate(now[1] + select(now[2], matmul(attended, x[RecurrentWeights]), zeros), call);
    return Vars{output, output};
  });
  return permute(results[1], {1, 2, 0});
}

Var squash(const Var& x) {
  return compute("squash", {x, reduce("reduce_sqnorm", x, {-1}, true)},
                 [](Terms& t) { return t[0] * t[1] / ((t[1] + 1) * sqrt(t[1] + 1e-5)); });
}

Var route_capsules(const Inputs& x, const Call& call) {
  constexpr int64_t kMaxRoutings = 64;
  const int64_t routings = call.integer("routings");
  require(routings >= 1 && routings <= kMaxRoutings, "attribute 'routings': expected 1 to {}, got {}", kMaxRoutings,
          routings);
  call.expect_rank(0, 3);
  const Dim batch = x[0].size(0);
  const Dim inputs = x[0].size(1);
  const Dim& capsules = call.size("capsules");
  const Dim& width = call.size("dimensions");
  call.expect_shape(1, {1, inputs, capsules * width, x[0].size(2), 1});
  const Var weights = transpose_matrices(reshape(x[1], {inputs, capsules * width, x[0].size(2)}));
  const Var votes = reshape(matmul(permute(x[0], {1, 0, 2}), weights), {inputs, batch, capsules, width});
  Var logits = full(x.builder, {votes.dtype(), {inputs, batch, capsules, 1}}, 0);
  for (int64_t turn = 1;; ++turn) {
    Var total = reduce("reduce_sum", invoke("softmax", {logits}, {{"axis", 2}}) * votes, {0});
    if (x[2]) total = total + reshape(x[2], {capsules, width});
    if (turn == routings) return squash(total);
    logits = logits + reduce("reduce_sum", votes * squash(total), {-1}, true);
  }
}

OpDecl& with_projections(OpDecl& op) {
  for (const char* name : {"query_weights", "key_weights", "value_weights", "output_weights"})
    op.input_specs.push_back(optional(name, TypeSet::Floating));
  return op;
}

}  // namespace

void declare_attention(Registry& registry) {
  const SampleInput steps = small({2, 4, 5});
  const SampleInput heads = small({2, 3, 4});
  with_projections(
      registry.declare("Attention", "Scaled attention, with several heads if it has projections.")
          .inputs({real("queries"), real("keys"), real("values"), optional("key_mask"), optional("value_mask")}))
      .composite(attention)
      .sample({small({1, 4, 3}), steps, steps})
      .sample({steps, steps, steps, mask_sample({2, 5}), std::nullopt, heads, heads, heads, small({6, 3})});
  with_projections(
      with_activation(registry.declare("RecurrentAttention", "An RNN whose last output is a query of its whole input."),
                      "activation", "tanh")
          .inputs({real("x"), real("weights"), real("recurrent_weights"), optional("bias", TypeSet::Floating),
                   optional("mask")}))
      .composite(recurrent_attention)
      .sample({steps, small({4, 4}), small({4, 4}), small({4})});
  registry.declare("Squash", "Each vector along the last axis, scaled to a length below 1.")
      .inputs({real("x")})
      .composite([](const Inputs& x, const Call&) { return squash(x[0]); })
      .sample({steps});
  registry.declare("Capsules", "Dynamic routing from [batch, capsules, dimensions] to other capsules.")
      .inputs({real("x"), real("weights"), optional("bias", TypeSet::Floating)})
      .attributes({attr::integer("capsules"), attr::integer("dimensions"), attr::integer("routings", 3)})
      .composite(route_capsules)
      .sample({steps, small({1, 4, 6, 5, 1}), small({1, 1, 2, 3, 1})}, {{"capsules", 2}, {"dimensions", 3}});
}

}  // namespace ndg::core::dl4j

#include "ops/core/fused/attention.h"

#include <limits>

#include "ops/compose.h"

namespace ndg::core::fused {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Var widened(const Var& x) { return cast(x, compute_type(x.dtype())); }

Var for_each_query_head(const Var& x, const Call& call) {
  const Dim group = call.size("group");
  if (group == 1) return x;
  const Var expanded = expand(x, x.rank() - 2);
  Dims stretched = expanded.shape();
  stretched[x.rank() - 2] = group;
  Dims merged = x.shape();
  merged[x.rank() - 3] = x.size(-3) * group;
  return reshape(broadcast_to(expanded, stretched), merged);
}

Var scores_of(const Inputs& x, const Call& call) {
  Var scores = widened(matmul(x[Queries], for_each_query_head(x[Keys], call))) * call.scalar("scale");
  if (x[ScoreOffsets]) scores = scores + x[ScoreOffsets];
  if (!x[ScoreBias]) return scores;
  return x[Kept] ? select(x[Kept], scores + x[ScoreBias], x[ScoreBias]) : scores + x[ScoreBias];
}

Var after_dropout(const Var& weights, const Inputs& x, const Call& call) {
  return x[Survivors] ? select(x[Survivors], weights * call.scalar("dropout_scale"), number_like(weights, 0)) : weights;
}

// A query whose weights are made zeros has an infinite log-sum-exp.
Var statistics_of(const Var& scores, const Call& call) {
  const Var top = reduce("reduce_max", scores, {-1});
  const Var log_sum = invoke(ops::log, {reduce("reduce_sum", invoke(ops::exp, {scores - expand(top, -1)}), {-1})});
  Var whole = top + log_sum;
  Var rest = top - whole + log_sum;
  if (call.flag("nan_to_zero")) {
    const Var is_zero = invoke(ops::is_nan, {log_sum});
    whole = select(is_zero, number_like(whole, kInfinity), whole);
    rest = select(is_zero, number_like(rest, 0), rest);
  }
  return concat({expand(whole, 0), expand(rest, 0)}, 0);
}

Vars attention(const Inputs& x, const Call& call) {
  const Var scores = scores_of(x, call);
  Var weights = cast(invoke(ops::softmax, {scores}), x[Queries].dtype());
  if (call.flag("nan_to_zero")) weights = select(invoke(ops::is_nan, {weights}), number_like(weights, 0), weights);
  const Var result = matmul(after_dropout(weights, x, call), for_each_query_head(x[Values], call));
  return call.flag("keeps_statistics") ? Vars{result, statistics_of(scores, call)} : Vars{result};
}

Vars attention_gradient(const Inputs& x, const Call& call) {
  const DType dtype = x[Queries].dtype();
  const Var slopes = x[ResultGradient];
  const auto statistic = [&](int64_t half) { return expand(pick(x[Statistics], 0, half), -1); };
  const Var weights = compute("weights", {scores_of(x, call), statistic(0), statistic(1)},
                              [](Terms& t) { return select(t[1] == kInfinity, 0, exp(t[0] - t[1] - t[2])); });
  const Var values = for_each_query_head(x[Values], call);
  const Var of_weights = after_dropout(widened(matmul(slopes, transpose_matrices(values))), x, call);
  const Var mean = reduce("reduce_sum", widened(slopes) * widened(x[AttentionResult]), {-1}, true);
  Var of_dots = cast(weights * (of_weights - mean) * call.scalar("scale"), dtype);
  if (x[Kept]) of_dots = select(x[Kept], of_dots, number_like(of_dots, 0));
  return {matmul(of_dots, transpose_matrices(for_each_query_head(x[Keys], call))),
          matmul(transpose_matrices(x[Queries]), of_dots),
          matmul(transpose_matrices(cast(after_dropout(weights, x, call), dtype)), slopes)};
}

OpDecl& declare(Registry& registry, ops::Handle handle, const char* name, const char* doc) {
  return registry.declare_internal(handle, name, doc)
      .inputs(
          {"queries", "keys", "values", optional("bias"), optional("kept"), optional("offsets"), optional("survivors")})
      .attributes({attr::number("scale"), attr::flag("nan_to_zero"), attr::integer("group", 1),
                   attr::number("dropout_scale", 1), attr::flag("keeps_statistics")})
      .precision(PrecisionClass::Accumulated);
}

SampleInput small(const Shape& shape) { return {shape, -1, 1}; }
SampleInput flags(const Shape& shape) { return {shape, 0, 2, DType::Bool}; }

}  // namespace

void declare_attention(Registry& registry) {
  const SampleInput queries = small({2, 4, 5, 16});
  const SampleInput keys = small({2, 1, 16, 7});
  const SampleInput values = small({2, 1, 7, 8});
  const SampleInput grouped_keys = small({2, 2, 16, 7});
  const SampleInput grouped_values = small({2, 2, 7, 8});
  const SampleInput result = small({2, 4, 5, 8});
  const NamedAttributes in_training = {
      {"scale", 0.5}, {"group", 2}, {"dropout_scale", 1.25}, {"keeps_statistics", true}};
  declare(registry, ops::fused_attention, "fused_attention", "softmax(scale queries keys + bias) values.")
      .composite(attention)
      .sample({queries, keys, values}, {{"scale", 0.25}})
      .sample({queries, keys, values, small({5, 7}), flags({2, 1, 1, 7})}, {{"scale", 0.5}})
      .sample({queries, grouped_keys, grouped_values, small({2, 1, 1, 7}), std::nullopt, small({4, 5, 7}),
               flags({2, 4, 5, 7})},
              in_training);

  OpDecl& gradient = declare(registry, ops::fused_attention_gradient, "fused_attention_gradient",
                             "The gradients of fused_attention's queries, keys and values.");
  gradient.input_specs.insert(gradient.input_specs.end(), {"result", "statistics", "result_gradient"});
  gradient.composite(attention_gradient)
      .sample({queries, grouped_keys, grouped_values, small({5, 7}), flags({2, 1, 1, 7}), std::nullopt,
               flags({2, 4, 5, 7}), result, SampleInput{{2, 2, 4, 5}, 0.5, 1.5, DType::Float32}, result},
              in_training);
}

}  // namespace ndg::core::fused

// Attention, and the rotary embedding of its queries and keys.
#include "ops/onnx/attention.h"

#include <cmath>

namespace ndg::core::onnx {
namespace {

double default_scale(const Dim& features) { return 1 / std::sqrt(static_cast<double>(features.value())); }

enum Input : size_t { Queries, Keys, Values, Mask, PastKeys, PastValues, Lengths };
constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Returns the input as [batch, heads, time, features].
Var by_heads(const Inputs& x, size_t input, const Call& call, const char* heads_attribute) {
  if (x[input].rank() == 4) return x[input];
  call.expect_rank(input, 3);
  return with_heads_split(x[input], call.size(heads_attribute));
}

Masks masks_of(const Inputs& x, const Call& call, const Dim& queries, const Dim& keys) {
  Masks masks;
  if (x[Mask]) {
    call.expect_rank_from(Mask, 1);
    const bool is_choice = x[Mask].dtype() == DType::Bool;
    const Var mask = is_choice ? x[Mask] : cast(x[Mask], compute_type(x[Queries].dtype()));
    (is_choice ? masks.allowed : masks.bias) =
        pad_axis(mask, mask.rank() - 1, 0, max(keys - mask.size(-1), 0), number_like(mask, is_choice ? 0 : kMasked));
  }
  const Var key_positions = count_to(x.builder, keys);
  const Var lengths = x[Lengths] ? along_axis(x[Lengths], 0, 4) : Var();
  const Var first_query =
      lengths ? lengths - size_value(x.builder, queries) : size_value(x.builder, x[PastKeys] ? x[PastKeys].size(2) : 0);
  const Var query_positions = expand(count_to(x.builder, queries), 1) + first_query;
  const int64_t ahead = call.flag("is_causal") ? 0 : call.integer("right_window_size");
  const int64_t behind = call.integer("left_window_size");
  if (ahead >= 0) masks.allow_only(invoke("less_equal", {key_positions, query_positions + ahead}));
  if (behind >= 0) masks.allow_only(invoke("greater_equal", {key_positions, query_positions + -behind}));
  if (lengths) masks.allow_only(invoke("less", {key_positions, lengths}));
  return masks;
}

// Marks the queries that see any key, or is absent if all do. The others get zeros, where softmax would give NaN.
Var seeing_queries(const Masks& masks) {
  Var seen = masks.bias ? invoke("notequals_scalar", {masks.bias}, {{"scalar", kMasked}}) : masks.allowed;
  if (masks.bias && masks.allowed) seen = invoke("boolean_and", {seen, masks.allowed});
  return seen ? reduce("any", seen, {-1}, true) : seen;
}

// A key that is not allowed is left out, whatever its score. If it is given, only the queries that are `affected`
// are masked.
Var masked(Var scores, const Masks& masks, const Var& affected) {
  if (!affected) return masks.allowed ? select(masks.allowed, scores, number_like(scores, kMasked)) : scores;
  if (masks.bias) scores = scores + select(affected, masks.bias, number_like(masks.bias, 0));
  if (!masks.allowed) return scores;
  return select(invoke("boolean_or", {masks.allowed, invoke("boolean_not", {affected})}), scores,
                number_like(scores, kMasked));
}

Var scaled_scores(const Var& queries, const Var& keys, const Call& call) {
  return matmul(widened(queries), transpose_matrices(widened(keys))) * attention_scale(queries, call);
}

Vars attention(const Inputs& x, const Call& call) {
  const Var queries = by_heads(x, Queries, call, "q_num_heads");
  const auto with_past = [&](Input now, Input past) {
    const Var own = by_heads(x, now, call, "kv_num_heads");
    return x[past] ? concat({x[past], own}, 2) : own;
  };
  const Var all_keys = with_past(Keys, PastKeys);
  const Var all_values = with_past(Values, PastValues);
  const Var keys = with_heads_repeated(all_keys, queries.size(1));
  const Var values = with_heads_repeated(all_values, queries.size(1));
  const Masks masks = masks_of(x, call, queries.size(2), keys.size(2));
  const Dim past = all_keys.size(2) - by_heads(x, Keys, call, "kv_num_heads").size(2);
  const bool all_see_own_key = !x[Mask] && !x[Lengths] && past + queries.size(2) <= keys.size(2);
  const Var sees = all_see_own_key ? Var() : seeing_queries(masks);
  const auto where_seeing = [&](const Var& rows) { return sees ? select(sees, rows, number_like(rows, 0)) : rows; };

  Vars stages = {scaled_scores(queries, keys, call)};
  const double cap = call.number("softcap");
  stages.push_back(stages.back());
  if (cap > 0) stages.back() = invoke("tanh", {stages.back() * (1 / cap)}) * cap;
  const Var weights = invoke("softmax", {masked(stages.back(), masks, sees)});
  stages.push_back(masked(stages.back(), masks, full(x.builder, {DType::Bool, {}}, 1)));
  stages.push_back(where_seeing(weights));
  const Var result = cast(where_seeing(matmul(weights, widened(values))), queries.dtype());

  const int64_t shown = call.integer("qk_matmul_output_mode");
  require(shown >= 0 && shown <= 3, "attribute 'qk_matmul_output_mode': expected 0 to 3, got {}", shown);
  Vars results = {x[Queries].rank() == 3 ? with_heads_joined(result) : result, all_keys, all_values,
                  cast(stages[shown], queries.dtype())};
  results.resize(std::min<size_t>(results.size(), call.integer("output_count")));
  return results;
}

Var rotary_embedding(const Inputs& x, const Call& call) {
  const Var heads = by_heads(x, 0, call, "num_heads");
  const Dim half = (call.size("rotary_embedding_dim") > 0 ? call.size("rotary_embedding_dim") : heads.size(3)) / 2;
  const auto table = [&](size_t input) { return narrow(x[3] ? take(x[input], x[3], 0) : x[input], -1, 0, half); };
  const Var result = rotated(heads, table(1), table(2), call.flag("interleaved"));
  return x[0].rank() == 3 ? with_heads_joined(result) : result;
}

// FlexAttention has subgraphs, so the reader makes it of these two halves.
Var flex_scores(const Inputs& x, const Call& call) {
  for (const size_t input : {0, 1}) call.expect_rank(input, 4);
  const Var scores = scaled_scores(x[0], with_heads_repeated(x[1], x[0].size(1)), call);
  return cast(scores, call.dtype_or("softmax_precision", scores.dtype()));
}

Var flex_mix(const Inputs& x, const Call& call) {
  for (const size_t input : {0, 1}) call.expect_rank(input, 4);
  return cast(matmul(x[0], cast(with_heads_repeated(x[1], x[0].size(1)), x[0].dtype())), x[1].dtype());
}

}  // namespace

Var with_heads_split(const Var& x, const Dim& heads) {
  require(x.rank() == 3 && heads > 0, "expected [batch, time, features] and 1 or more heads, got {} and {}", x.shape(),
          heads);
  return permute(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), {0, 2, 1, 3});
}

Var with_heads_joined(const Var& x) {
  return reshape(permute(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Var with_heads_repeated(const Var& x, const Dim& heads) {
  if (x.size(1) == heads) return x;
  return reshape(broadcast_to(expand(x, 2), {x.size(0), x.size(1), heads / x.size(1), x.size(2), x.size(3)}),
                 {x.size(0), heads, x.size(2), x.size(3)});
}

double attention_scale(const Var& queries, const Call& call) {
  return call.has("scale") ? call.number("scale") : default_scale(queries.size(-1));
}

double nonzero_scale(const Dim& features, const Call& call) {
  return call.number("scale") != 0 ? call.number("scale") : default_scale(features);
}

void Masks::allow_only(const Var& keys) { allowed = allowed ? invoke("boolean_and", {allowed, keys}) : keys; }

Var rotated(const Var& heads, const Var& cosines, const Var& sines, bool interleaves) {
  const Dim half = cosines.size(-1);
  const Dim rest = heads.size(3) - 2 * half;
  const Var cos = expand(cosines, 1);
  const Var sin = expand(sines, 1);
  const Var first = narrow(heads, 3, 0, half, interleaves ? 2 : 1);
  const Var second = narrow(heads, 3, interleaves ? 1 : half, half, interleaves ? 2 : 1);
  const Var pairs =
      with_axes_merged(stack({cos * first - sin * second, sin * first + cos * second}, interleaves ? 4 : 3), 3, 2);
  return rest == 0 ? pairs : concat({pairs, narrow(heads, 3, 2 * half, rest)}, 3);
}

void declare_attention(Registry& registry) {
  declare(registry, "Attention", "Scaled dot-product attention, with grouped heads (GQA), masks and a KV cache.",
          "Q K V attn_mask? past_key? past_value? nonpad_kv_seqlen?",
          {attr::flag("is_causal"), attr::integer("q_num_heads").optional(), attr::integer("kv_num_heads").optional(),
           attr::number("scale").optional(), attr::number("softcap", 0), attr::integer("qk_matmul_output_mode", 0),
           attr::integer("left_window_size", -1), attr::integer("right_window_size", -1),
           attr::dtype("softmax_precision").optional(), attr::integer("output_count")})
      .composite(attention)
      .sample({floats({2, 4, 3, 8}, -1, 1), floats({2, 2, 5, 8}, -1, 1), floats({2, 2, 5, 8})},
              {{"is_causal", true}, {"output_count", 1}});
  declare(registry, "(flex scores)", "The scaled scores of FlexAttention.", "Q K",
          {attr::number("scale").optional(), attr::dtype("softmax_precision").optional()})
      .composite(flex_scores)
      .sample({floats({2, 4, 3, 8}, -1, 1), floats({2, 2, 5, 8}, -1, 1)});
  declare(registry, "(flex mix)", "The values of FlexAttention, mixed by its weights.", "weights V")
      .composite(flex_mix)
      .sample({floats({2, 4, 3, 5}, 0, 1), floats({2, 2, 5, 8})});
  declare(registry, "RotaryEmbedding", "Rotates pairs of features by the angles of their positions (RoPE).",
          "X cos_cache sin_cache position_ids?",
          {attr::flag("interleaved"), attr::integer("num_heads").optional(), attr::integer("rotary_embedding_dim", 0)})
      .composite(rotary_embedding)
      .sample({floats({2, 5, 3, 8}), floats({2, 3, 4}, -1, 1), floats({2, 3, 4}, -1, 1)});
}

}  // namespace ndg::core::onnx

// The attention ops of ONNX Runtime's transformer optimiser, and the biases that it makes for them.
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

// Returns which keys each query may see, from any of ONNX Runtime's forms. A vector has each row's length, or all the
// ends and then all the starts.
Var kept_keys(const Var& mask, const Var& queries, const Dim& keys) {
  const Dim batch = queries.size(0);
  const Dim time = queries.size(2);
  require(mask.rank() >= 1 && mask.rank() <= 4, "expected a mask of rank 1 to 4, got the shape {}", mask.shape());
  if (mask.rank() == 1) {
    const auto limits = [&](const Dim& first) { return along_axis(narrow(mask, 0, first, batch), 0, 4); };
    const Var positions = count_to(mask.builder(), keys);
    const Var before_end = invoke("less", {positions, limits(0)});
    return mask.size(0) == 2 * batch
               ? invoke("boolean_and", {before_end, invoke("greater_equal", {positions, limits(batch)})})
               : before_end;
  }
  const Var flags = mask.rank() == 4 ? narrow(narrow(mask, 2, keys - time, time), 3, 0, keys)
                                     : expand(mask.rank() == 2 ? expand(mask, 1) : mask, 1);
  return with_scalar("greaterthan_scalar", flags, 0);
}

// Padding is only penalised, so a row that is all padding still has a result.
Masks masks_of(const Var& mask, const Var& bias, const Var& queries, const Dim& keys, const Call& call) {
  Masks masks{widened(bias), {}};
  if (mask) {
    const Var zero = full(mask.builder(), {compute_type(queries.dtype()), {}}, 0);
    const Var penalty =
        select(kept_keys(mask, queries, keys), zero, number_like(zero, call.scalar("mask_filter_value")));
    masks.bias = bias ? masks.bias + penalty : penalty;
  }
  if (call.flag("unidirectional")) {
    Builder& builder = queries.builder();
    const Var positions = count_to(builder, queries.size(2)) + size_value(builder, keys - queries.size(2));
    masks.allow_only(invoke("less_equal", {count_to(builder, keys), expand(positions, 1)}));
  }
  return masks;
}

struct Cache {
  // A buffer that past and present share has room after the `past_sequence_length` steps that it holds.
  Cache(const Var& past, const Var& news, const Call& call) : filled(news), present(news) {
    if (!past) return;
    require(past.rank() == 4, "expected a past of rank 4, got the shape {}", past.shape());
    const bool has_room = call.has("past_sequence_length");
    present = filled = concat({has_room ? narrow(past, 2, 0, call.size("past_sequence_length")) : past, news}, 2);
    if (has_room) present = concat({filled, narrow(past, 2, filled.size(2), past.size(2) - filled.size(2))}, 2);
  }

  Var filled;
  Var present;
};

Vars multi_head_attention(const Inputs& x, const Call& call) {
  enum : size_t { Queries, Keys, Values, Bias, Mask, ScoreBias, PastKeys, PastValues, PastLength, Beams };
  expect_absent(call, {Beams});
  const Dim& heads = call.size("num_heads");
  // Packed inputs are [batch, time, heads, parts, features], and one of rank 4 is already split and has its bias.
  const auto heads_of = [&](size_t input, const Dim& bias_start) {
    const size_t source = x[input] ? input : x[Keys] ? Keys : Queries;
    if (x[source].rank() == 4) return x[source];
    if (x[source].rank() != 5) call.expect_rank(source, 3);
    const Var joined = x[source].rank() == 5
                           ? with_axes_merged(pick(x[source], 3, static_cast<int64_t>(input - source)), 2, 2)
                           : x[source];
    return with_heads_split(x[Bias] ? joined + narrow(x[Bias], 0, bias_start, joined.size(2)) : joined, heads);
  };
  const Var queries = heads_of(Queries, 0);
  const Dim width = heads * queries.size(3);
  const Cache keys(x[PastKeys], heads_of(Keys, width), call);
  const Cache values(x[PastValues], heads_of(Values, 2 * width), call);
  const Masks masks = masks_of(x[Mask], x[ScoreBias], queries, keys.filled.size(2), call);
  Vars results = {attend(queries, keys.filled, values.filled, masks, call), keys.present, values.present};
  if (call.integer("output_count") > 3) fail(Status::Unsupported, "the output 'qk' is not supported");
  return results;
}

// T5 gives near distances a bucket each, and shares the other buckets out by the logarithm.
Var relative_position_bias(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const bool looks_both_ways = call.flag("is_bidirectional");
  const int64_t buckets = x[0].size(0).value() / (looks_both_ways ? 2 : 1);
  const auto number = [&](double value) { return full(x.builder, {DType::Float32, {}}, value); };
  const Var ahead =
      count_to(x.builder, call.size("key_length")) - expand(count_to(x.builder, call.size("query_length")), 1);
  const Var distance = cast(looks_both_ways ? invoke("abs", {ahead}) : invoke("relu", {0 - ahead}), DType::Float32);
  Var bucket = compute("bucket", {distance, number(static_cast<double>(buckets)), number(call.number("max_distance"))},
                       [](Terms& t) {
                         const Expr exact = floor(t[1] / 2);
                         const Expr far = exact + floor(log(max(t[0], 1) / exact) / log(t[2] / exact) * (t[1] - exact));
                         return cast(select(t[0] < exact, t[0], min(far, t[1] - 1)), DType::Int64);
                       });
  if (looks_both_ways) bucket = bucket + cast(with_scalar("greaterthan_scalar", ahead, 0), DType::Int64) * buckets;
  // The table is stored by columns.
  return expand(take(reshape(x[0], {x[0].size(1), x[0].size(0)}), bucket, 1), 0);
}

Var gated_position_bias(const Inputs& x, const Call& call) {
  expect_absent(call, {6});
  call.expect_rank(3, 2);
  const Var projected = matmul(with_heads_split(x[0] + x[1], call.size("num_heads")), x[3]) + x[4];
  const Var gates =
      invoke(ops::sigmoid, {reduce("reduce_sum", with_axis_split(projected, 3, {2, x[3].size(1) / 2}), {4})});
  return cast((narrow(gates, 3, 0, 1) * (narrow(gates, 3, 1, 1) * x[5] + -1) + 2) * x[2], x[0].dtype());
}

Vars attention(const Inputs& x, const Call& call) {
  const Var product = matmul(x[0], x[1]);
  return attend_to_projected(x[2] ? product + x[2] : product, x[3], x[4], x[5], call);
}

Vars quantized_attention(const Inputs& x, const Call& call) {
  const Var sums = cast(invoke(ops::quantized_matmul, {x[0], x[1], x[6], x[7]}), DType::Float32);
  return attend_to_projected(cast(sums * (x[3] * x[4]) + x[2], x[2].dtype()), x[5], x[8], {}, call);
}

OpDecl& declare_heads(Registry& registry, const char* name, const char* doc, std::string_view inputs, int past_length) {
  return declare_contrib(
      registry, name, doc, inputs,
      {attr::integer("num_heads"), attr::number("scale", 0), attr::flag("unidirectional"),
       attr::number("mask_filter_value", -10000),
       attr::integer("past_sequence_length").or_input(past_length).optional(), attr::integer("output_count", 1)});
}

}  // namespace

Var attend(const Var& queries, const Var& keys, const Var& values, const Masks& masks, const Call& call, double softcap,
           const Var& sinks) {
  const auto repeated = [&](const Var& x) { return widened(with_heads_repeated(x, queries.size(1))); };
  const double scale = nonzero_scale(queries.size(3), call);
  Var scores = matmul(widened(queries), transpose_matrices(repeated(keys))) * scale;
  if (softcap > 0) scores = invoke(ops::tanh, {scores * (1 / softcap)}) * softcap;
  if (masks.bias) scores = scores + masks.bias;
  if (masks.allowed) scores = select(masks.allowed, scores, number_like(scores, Scalar::lowest(scores.dtype())));
  const Dim count = scores.size(3);
  if (sinks) scores = pad_axis(scores, 3, 0, 1, along_axis(cast(sinks, scores.dtype()), 1, 4));
  const Var weights = invoke(ops::softmax, {scores});
  return with_heads_joined(
      cast(matmul(sinks ? narrow(weights, 3, 0, count) : weights, repeated(values)), queries.dtype()));
}

Vars attend_to_projected(const Var& projected, const Var& mask, const Var& past, const Var& bias, const Call& call) {
  expect_defaults(call, {"do_rotary"});
  require(projected.rank() == 3, "input 'input': expected rank 3, got a projection of the shape {}", projected.shape());
  const Dims widths = call.has("qkv_hidden_sizes") ? call.sizes("qkv_hidden_sizes") : Dims(3, projected.size(2) / 3);
  require(widths.size() == 3 && widths[0] + widths[1] + widths[2] == projected.size(2),
          "expected three widths that add up to {}, got {}", projected.size(2), widths);
  const auto part = [&](const Dim& start, size_t which) {
    return with_heads_split(narrow(projected, 2, start, widths[which]), call.size("num_heads"));
  };
  const Var queries = part(0, 0);
  const Cache keys(past ? pick(past, 0, 0) : past, part(widths[0], 1), call);
  const Cache values(past ? pick(past, 0, 1) : past, part(widths[0] + widths[1], 2), call);
  Vars results = {
      attend(queries, keys.filled, values.filled, masks_of(mask, bias, queries, keys.filled.size(2), call), call)};
  if (call.integer("output_count") > 1) results.push_back(stack({keys.present, values.present}, 0));
  return results;
}

void declare_contrib_attention(Registry& registry) {
  const SampleInput steps = floats({2, 3, 8}, -1, 1);
  const SampleInput lengths{{2}, 1, 4, DType::Int32};
  const SampleInput scale{{}, 0.005, 0.01, DType::Float32};
  const NamedAttributes heads = {{"num_heads", 2}};
  const std::initializer_list<AttributeSpec> projecting = {
      attr::integers("qkv_hidden_sizes").optional(), attr::flag("do_rotary"),
      attr::integer("rotary_embedding_dim").optional(), attr::flag("past_present_share_buffer")};
  declare_heads(registry, "Attention", "Self-attention with its projection, a padding mask and a KV cache.",
                "input weights bias? mask_index? past? attention_bias? past_sequence_length?", 6)
      .attributes(projecting)
      .composite(attention)
      .sample({steps, floats({8, 24}, -1, 1), floats({24}, -1, 1), lengths}, heads);
  declare_heads(registry, "QAttention", "Attention, whose projection is of quantised arrays.",
                "input weight bias input_scale weight_scale mask_index? input_zero_point? weight_zero_point? past?", -1)
      .attributes(projecting)
      .composite(quantized_attention)
      .sample({uint8s({2, 3, 8}), uint8s({8, 24}), SampleInput{{24}, -1, 1, DType::Float32}, scale, scale, lengths,
               all_equal({}, 128, DType::UInt8), all_equal({}, 128, DType::UInt8)},
              heads);
  declare_heads(registry, "MultiHeadAttention", "Attention of projected inputs, with a padding mask and a KV cache.",
                "query key? value? bias? key_padding_mask? attention_bias? past_key? past_value? past_sequence_length? "
                "cache_indirection?",
                8)
      .composite(multi_head_attention)
      .sample({steps, steps, steps, floats({24}, -1, 1), lengths}, heads);

  declare_contrib(registry, "RelativePositionBias", "T5's bias for each query and key, by their distance.",
                  "bias_table query_length key_length",
                  {attr::integer("query_length").or_input(1), attr::integer("key_length").or_input(2),
                   attr::flag("is_bidirectional"), attr::integer("max_distance")})
      .composite(relative_position_bias)
      .sample({floats({8, 2}), all_equal({}, 7), all_equal({}, 7)},
              {{"query_length", 7}, {"key_length", 7}, {"max_distance", 16}, {"is_bidirectional", true}});
  declare_contrib(registry, "GatedRelativePositionBias", "A bias by position, times a gate that each query makes.",
                  "query_layer query_bias rel_pos weight bias eco_a token_offset?", {attr::integer("num_heads")})
      .composite(gated_position_bias)
      .sample({steps, floats({8}, -1, 1), floats({1, 2, 3, 3}), floats({4, 6}, -1, 1), floats({6}, -1, 1),
               floats({1, 2, 1, 1})},
              heads);
}

}  // namespace ndg::core::onnx

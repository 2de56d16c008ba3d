// Norms that are fused with what comes before them: a residual, or the look-up of embeddings.
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

Vars inverse_deviation(const Var& x, const Call& call, bool centres, const Axes& axes) {
  const Var spread =
      centres ? reduce("reduce_variance", x, axes, true) : reduce("reduce_mean", invoke(ops::square, {x}), axes, true);
  return {reduce("reduce_mean", x, axes, true), invoke(ops::rsqrt, {spread + call.scalar("epsilon")})};
}

// The results are the norm, the mean, one over the deviation, and the sum.
Vars skip_norm(const Inputs& x, const Call& call, bool centres) {
  call.expect_broadcast_to(1, x[0].shape());
  const Var bias = x[centres ? 4 : 3];
  const Var sum = bias ? widened(x[0]) + x[1] + bias : widened(x[0]) + x[1];
  const Var result = invoke(centres ? ops::layer_norm : ops::rms_norm, {sum, x[2], centres ? x[3] : Var()},
                            {{"epsilon", call.get("epsilon")}});
  if (call.integer("output_count") == 1) return {cast(result, x[0].dtype())};
  const Vars statistics = inverse_deviation(sum, call, centres, {-1});
  return {cast(result, x[0].dtype()), statistics[0], statistics[1], cast(sum, x[0].dtype())};
}

Vars simplified_norm(const Inputs& x, const Call& call) {
  Vars results = delegate_to("RMSNormalization", x, call);
  if (call.integer("output_count") == 1) return results;
  Axes axes = all_axes(x[0].rank());
  axes.erase(axes.begin(), axes.begin() + checked_axis(call.integer("axis"), x[0].rank()));
  return {results[0], inverse_deviation(widened(x[0]), call, false, axes)[1]};
}

enum Embedding : size_t { Words, Positions, Segments };

// `rows` looks some indices up in one of the tables. The second result counts the tokens that the mask keeps.
template <typename Rows>
Vars embed(const Inputs& x, const Call& call, const Var& positions, const Vars& gain_and_bias, const Rows& rows) {
  call.expect_rank(0, 2);
  Var sum = widened(rows(Words, x[0])) + rows(Positions, positions ? positions : count_to(x.builder, x[0].size(1)));
  if (x[1] && x[4]) sum = sum + rows(Segments, x[1]);
  const Var result =
      invoke(ops::layer_norm, {sum, gain_and_bias[0], gain_and_bias[1]}, {{"epsilon", call.get("epsilon")}});
  if (x[7]) call.expect_shape(7, x[0].shape());
  const Var lengths = x[7] ? reduce("countNonZero", x[7], {1}) : full(x.builder, {DType::Int32, {x[0].size(0)}}, 0);
  const DType dtype = gain_and_bias[0].dtype();
  return {cast(result, dtype), cast(lengths, DType::Int32), cast(sum, dtype)};
}

Vars embed_quantized(const Inputs& x, const Call& call) {
  constexpr size_t kScales = 8;
  constexpr size_t kZeroPoints = 13;
  const auto restored = [&](size_t index) {
    return invoke(ops::dequantize, {x[2 + index], x[kScales + index], x[kZeroPoints + index]});
  };
  Vars results = embed(x, call, {}, {restored(3), restored(4)}, [&](size_t table, const Var& indices) {
    return invoke(ops::quantized_gather, {x[2 + table], indices, x[kScales + table], x[kZeroPoints + table]});
  });
  results.pop_back();
  return results;
}

Var gated_norm(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  call.expect_rank(1, 1);
  call.expect_shape(2, x[0].shape());
  const Var groups = with_axis_split(widened(x[0]), x[0].rank() - 1, {x[0].size(-1) / x[1].size(0), x[1].size(0)});
  const Var gate =
      invoke(call.choice("activation", {"sigmoid", "silu", "swish"}) == 0 ? ops::sigmoid : ops::swish, {widened(x[2])});
  return cast(reshape(invoke(ops::rms_norm, {groups, x[1]}, {{"epsilon", call.get("epsilon")}}), x[0].shape()) * gate,
              x[0].dtype());
}

// The results are the norm and the sum. A skip of rank 2 has a value for each image and channel.
Vars group_norm(const Inputs& x, const Call& call) {
  call.expect_rank(0, 4);
  const bool is_nhwc = call.flag("channels_last");
  const auto as_nchw = [&](const Var& images) { return is_nhwc ? move_axis(images, -1, 1) : images; };
  const auto restored = [&](const Var& images) {
    return cast(is_nhwc ? move_axis(images, 1, -1) : images, x[0].dtype());
  };
  Var sum = widened(as_nchw(x[0]));
  if (x[3]) sum = sum + (x[3].rank() == 2 ? reshape(x[3], joined(x[3].shape(), {1, 1})) : as_nchw(x[3]));
  if (x[4]) sum = sum + along_axis(x[4], 1, 4);
  const Var result =
      delegate_to("GroupNormalization", {x.builder, {sum, x[1], x[2]}}, call, {{"num_groups", call.get("groups")}})
          .front();
  return {restored(call.flag("activation") ? invoke(ops::swish, {result}) : result), restored(sum)};
}

}  // namespace

void declare_contrib_norms(Registry& registry) {
  const AttributeSpec tiny = attr::number("epsilon", 1e-12);
  const AttributeSpec epsilon = attr::number("epsilon", 1e-5);
  const AttributeSpec outputs = attr::integer("output_count", 1);
  const SampleInput block = floats({2, 3, 6});
  const SampleInput line = floats({6});
  declare_contrib(registry, "SkipLayerNormalization", "The layer norm of input + skip + bias.",
                  "input skip gamma beta? bias?", {tiny, outputs})
      .composite([](const Inputs& x, const Call& call) { return skip_norm(x, call, true); })
      .sample({block, block, line, line, line});
  declare_contrib(registry, "SkipSimplifiedLayerNormalization", "The RMS norm of input + skip + bias.",
                  "input skip gamma bias?", {tiny, outputs})
      .composite([](const Inputs& x, const Call& call) { return skip_norm(x, call, false); })
      .sample({block, block, line});
  declare(registry, "onnxruntime.SimplifiedLayerNormalization", "The RMS norm.", "X scale",
          {epsilon, outputs, attr::integer("axis", -1), attr::dtype("stash_type", DType::Float32)})
      .composite(simplified_norm)
      .sample({block, line});
  declare_contrib(registry, "GatedRMSNorm", "The RMS norm of each group of features, times an activated gate.",
                  "X scale gate", {epsilon, attr::text("activation", "silu")})
      .composite(gated_norm)
      .sample({block, floats({3}), block});

  const SampleInput ids{{2, 3}, 0, 2, DType::Int32};
  const SampleInput table = floats({4, 6});
  declare_contrib(
      registry, "EmbedLayerNormalization", "The layer norm of the sum of BERT's embeddings, and each row's length.",
      "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta mask? position_ids?",
      {tiny, attr::integer("mask_index_type").optional()})
      .composite([](const Inputs& x, const Call& call) {
        return embed(x, call, x[8], {x[5], x[6]},
                     [&](size_t which, const Var& indices) { return take(x[2 + which], indices, 0); });
      })
      .sample({ids, ids, table, table, table, line, line, ids});
  const SampleInput scale{{}, 0.01, 0.02, DType::Float32};
  const SampleInput codes = uint8s({4, 6});
  const SampleInput zero = uint8s({});
  declare_contrib(
      registry, "QEmbedLayerNormalization", "EmbedLayerNormalization of quantised weights.",
      "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta mask? word_scale "
      "position_scale segment_scale? "
      "gamma_scale beta_scale word_zero_point position_zero_point segment_zero_point? gamma_zero_point beta_zero_point",
      {tiny, attr::integer("mask_index_type").optional()})
      .composite(embed_quantized)
      .sample({ids, ids, codes, codes, codes, uint8s({6}), uint8s({6}), ids, scale, scale, scale, scale, scale, zero,
               zero, zero, zero, zero});

  const std::initializer_list<AttributeSpec> groups = {epsilon, attr::integer("groups"), attr::flag("activation"),
                                                       attr::flag("channels_last", true)};
  const SampleInput images = floats({2, 3, 4, 6});
  declare_contrib(registry, "GroupNorm", "The group norm of images, and then SiLU if that is asked for.",
                  "X gamma beta", groups)
      .composite([](const Inputs& x, const Call& call) { return group_norm(x, call).front(); })
      .sample({images, line, line}, {{"groups", 2}, {"activation", true}});
  declare_contrib(registry, "SkipGroupNorm", "GroupNorm of X + skip + bias, and that sum.", "X gamma beta skip bias?",
                  groups)
      .composite(group_norm)
      .sample({images, line, line, floats({2, 6}), line}, {{"groups", 2}});
}

}  // namespace ndg::core::onnx

// Linear attention (the gated delta rule and its simpler forms) as a scan over time, and the causal convolution that
// goes before it in Mamba-like models.
#include "ops/onnx/linear_attention.h"

#include "ops/onnx/attention.h"

namespace ndg::core::onnx {
namespace {

// Returns [time, batch, heads, features].
Var by_time(const Var& x, const Dim& heads, DType dtype) {
  return move_axis(with_heads_repeated(move_axis(cast(x, dtype), 2, 1), heads), 2, 0);
}

Vars linear_attention(const Inputs& x, const Call& call) {
  enum : size_t { Queries, Keys, Values, Past, Decay, Rate };
  const auto split = [&](size_t input, const Dim& heads) {
    if (!x[input]) return Var();
    call.expect_rank(input, 3);
    require(heads > 0, "expected 1 or more heads, got {}", heads);
    return with_axis_split(x[input], 2, {heads, x[input].size(2) / heads});
  };
  const bool has_own = call.op().has_attribute("v_num_heads") && call.size("v_num_heads") != 0;
  const Dim& heads = call.size(has_own ? "v_num_heads" : "kv_num_heads");
  const Var queries = split(Queries, call.size("q_num_heads"));
  call.expect_rank(Keys, 3);
  Vars results = run_linear_attention({queries, split(Keys, x[Keys].size(2) / queries.size(3)), split(Values, heads),
                                       x[Past], split(Decay, heads), x[Rate] ? split(Rate, x[Rate].size(-1)) : Var()},
                                      call, call.integer("output_count") > 2);
  results[0] = with_axes_merged(results[0], 2, 2);
  return results;
}

Vars causal_conv(const Inputs& x, const Call& call) {
  call.expect_rank(0, 3);
  call.expect_rank(1, 3);
  const Dim& dilation = call.size("dilation");
  require(dilation >= 1, "attribute 'dilation': expected 1 or more, got {}", dilation);
  const Dim history = (x[1].size(2) - 1) * dilation;
  if (x[3]) call.expect_shape(3, {x[0].size(0), x[0].size(1), history});
  const Var whole = x[3] ? concat({x[3], x[0]}, 2) : pad_axis(x[0], 2, history, 0);
  const Var state = narrow(whole, 2, x[0].size(2), history);
  const bool activates = call.choice("activation", {"none", "silu", "swish"}) > 0;
  if (x[0].size(2) == 0) return {x[0], state};
  const Var sums = invoke(ops::convolution, {widened(whole), widened(x[1]), widened(x[2])},
                          {{"groups", x[0].size(1)}, {"dilations", dilation}});
  return {cast(activates ? invoke(ops::swish, {sums}) : sums, x[0].dtype()), state};
}

Vars causal_conv_in_any_layout(Inputs x, const Call& call) {
  if (!call.flag("channels_last")) return causal_conv(x, call);
  const Dims shape = x[0].shape();
  for (const size_t input : {0, 3}) {
    if (!x[input]) continue;
    call.expect_rank_from(input, 3);
    x.all[input] = transpose_matrices(with_axes_merged(x[input], 2, x[input].rank() - 2));
  }
  Vars results = delegate_to("CausalConvWithState", x, call);
  for (Var& result : results)
    result = with_axis_split(transpose_matrices(result), 2, slice(shape, 2, std::ssize(shape)));
  return results;
}

}  // namespace

Vars run_linear_attention(const LinearRecurrence& given, const Call& call, bool keeps_states) {
  const size_t rule = call.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  const bool decays = rule % 2 == 1;
  const bool corrects = rule >= 2;
  require((!decays || given.decay) && (!corrects || given.rate), "the rule {:?} needs the input '{}'",
          call.text("update_rule"), decays && !given.decay ? "decay" : "beta");
  Builder& builder = given.queries.builder();
  const DType dtype = compute_type(given.queries.dtype());
  const Dim heads = given.values.size(2);
  const Dim read_heads = max(given.queries.size(2), heads);
  const Dims shape = {given.values.size(0), heads, given.queries.size(3), given.values.size(3)};
  require(!given.state || given.state.shape() == shape, "expected a state of the shape {}, got {}", shape,
          given.state.shape());

  Vars steps = {with_axis_split(by_time(given.queries, read_heads, dtype), 2, {heads, read_heads / heads}),
                expand(by_time(given.keys, heads, dtype), 3), expand(by_time(given.values, heads, dtype), 3)};
  if (decays) steps.push_back(expand(invoke(ops::exp, {by_time(given.decay, heads, dtype)}), 4));
  if (corrects) steps.push_back(expand(by_time(given.rate, heads, dtype), 4));
  const Var initial = given.state ? cast(given.state, dtype) : full(builder, {dtype, shape}, 0);
  const Vars scanned = builder.scan({initial}, steps, [&](const Vars& now) {
    const Var kept = decays ? now[0] * now[4] : now[0];
    const Var news = corrects ? now.back() * (now[3] - matmul(now[2], kept)) : now[3];
    const Var next = kept + transpose_matrices(now[2]) * news;
    Vars results = {next, matmul(now[1], next)};
    if (keeps_states) results.push_back(next);
    return results;
  });

  const double scale = nonzero_scale(shape[2], call);
  const DType state_dtype = (given.state ? given.state : given.queries).dtype();
  Vars results = {cast(move_axis(with_axes_merged(scanned[1], 2, 2), 0, 1) * scale, given.queries.dtype()),
                  cast(scanned[0], state_dtype)};
  if (keeps_states) results.push_back(cast(move_axis(scanned[2], 0, 1), state_dtype));
  return results;
}

void declare_linear_attention(Registry& registry) {
  const SampleInput steps = floats({2, 3, 8}, -1, 1);
  const auto declare_attention = [&](const char* name) -> OpDecl& {
    return declare(
               registry, name, "Attention whose cache is one matrix for each head, which each token updates.",
               "query key value past_state? decay? beta?",
               {attr::integer("q_num_heads"), attr::integer("kv_num_heads"), attr::text("update_rule", "gated_delta"),
                attr::number("scale", 0), attr::integer("chunk_size", 64), attr::integer("output_count", 2)})
        .composite(linear_attention)
        .sample({steps, steps, steps, floats({2, 2, 4, 4}, -1, 1), floats({2, 3, 2}, -1, 0), floats({2, 3, 2}, 0, 1)},
                {{"q_num_heads", 2}, {"kv_num_heads", 2}});
  };
  declare_attention("LinearAttention").attributes({attr::integer("v_num_heads", 0)});
  declare_attention("com.microsoft.LinearAttention");

  const auto declare_conv = [&](const char* name) -> OpDecl& {
    return declare(registry, name,
                   "Depthwise convolution over the past alone, and the samples that the next call needs.",
                   "input weight bias? past_state?", {attr::integer("dilation", 1), attr::text("activation", "none")})
        .sample({floats({2, 4, 5}), floats({4, 1, 3}, -1, 1), floats({4}), floats({2, 4, 2})},
                {{"activation", "silu"}});
  };
  declare_conv("CausalConvWithState").composite(causal_conv);
  declare_conv("com.microsoft.CausalConvWithState")
      .attributes({attr::integer("ndim", 1), attr::flag("channels_last")})
      .composite(causal_conv_in_any_layout);
}

}  // namespace ndg::core::onnx

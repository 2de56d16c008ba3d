// The layers that onnxruntime-genai's builder writes for decoders: grouped-query attention (GQA) over a KV cache,
// rotary embeddings and the gated delta rule.
#include "ops/core/fused/cached_attention.h"
#include "ops/onnx/linear_attention.h"
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

enum Input : size_t { Queries, Keys, Values, PastKeys, PastValues };

// Holds one step of a batch whose rows have lengths of their own, and are padded on the right.
class Step {
 public:
  // `last_indices` has each row's length after this step, less one.
  Step(const Inputs& x, const Call& call, const Var& last_indices) : x_(x), call_(call) {
    call.expect_rank(Queries, 3);
    const Dim& heads = call.size("num_heads");
    const Dim& shared = call.size("kv_num_heads");
    if (x[Keys]) {
      parts = {with_heads_split(x[Queries], heads), with_heads_split(x[Keys], shared),
               with_heads_split(x[Values], shared)};
    } else {
      const Var all = with_heads_split(x[Queries], heads + 2 * shared);
      parts = {narrow(all, 1, 0, heads), narrow(all, 1, heads, shared), narrow(all, 1, heads + shared, shared)};
    }
    if (x[PastKeys]) call.expect_rank(PastKeys, 4);
    capacity = max(call.size("total_sequence_length"), x[PastKeys] ? x[PastKeys].size(2) : 0);
    last_ = invoke(ops::check_labels, {reshape(last_indices, {x[Queries].size(0), 1})}, {{"classes", capacity}});
    const Dim time = x[Queries].size(1);
    positions = invoke("relu", {last_ - size_value(x.builder, time - 1)}) + count_to(x.builder, time);
  }

  void rotate(const Var& cosines, const Var& sines, const Var& at) {
    require(cosines && sines, "attribute 'do_rotary' needs the inputs 'cos_cache' and 'sin_cache'");
    cosines_ = take(cosines, at, 0);
    sines_ = take(sines, at, 0);
  }

  // A query in the padding stands for its row's last, so that it sees some key.
  Var query_positions() const {
    return reshape(invoke("minimum", {positions, last_}), {positions.size(0), 1, positions.size(1), 1});
  }
  Var key_positions() const { return count_to(x_.builder, capacity); }
  Var is_filled() const { return invoke("less_equal", {key_positions(), along_axis(last_, 0, 4)}); }

  // What lies past a row's length may be anything, NaN too, so those values are not just given a weight of 0.
  Vars finish(const Masks& masks, double softcap = 0, const Var& sinks = {}) const {
    const Var keys = written(x_[PastKeys], rotated_part(Keys));
    const Var values = written(x_[PastValues], parts[Values]);
    const Var known = select(transpose_matrices(is_filled()), values, number_like(values, 0));
    return {attend(rotated_part(Queries), keys, known, masks, call_, softcap, sinks), keys, values};
  }

  // This is the same as the core's one op, which has kernels. A window counts the query's own key, and 0 means none.
  Vars finish_fused(const Var& bias, bool is_causal, int64_t window) const {
    const auto for_both_halves = [](const Var& table) { return table ? expand(table, -2) : table; };
    Vars results = invoke_all(x_.builder, ops::cached_attention,
                              {parts[Queries], parts[Keys], parts[Values], grown(x_[PastKeys], parts[Keys]),
                               grown(x_[PastValues], parts[Values]), cast(flat(last_), DType::Int64) + 1, bias, Var(),
                               for_both_halves(cosines_), for_both_halves(sines_)},
                              {{"scale", nonzero_scale(parts[Queries].size(3), call_)},
                               {"is_causal", is_causal},
                               {"window", window},
                               {"interleaves", call_.flag("rotary_interleaved")}});
    results[0] = with_heads_joined(results[0]);
    return results;
  }

  Vars parts;  // These are the queries, keys and values.
  Dim capacity;
  Var positions;  // This is [batch, time].

 private:
  Var rotated_part(Input part) const {
    return cosines_ ? rotated(parts[part], cosines_, sines_, call_.flag("rotary_interleaved")) : parts[part];
  }

  Var grown(const Var& past, const Var& news) const {
    const Dims shape = {news.size(0), news.size(1), capacity, news.size(3)};
    // A file may leave the size of its heads open, and an empty past need not know it.
    if (!past || (past.size(3) != shape[3] && past.size(2) == 0)) return full(x_.builder, {news.dtype(), shape}, 0);
    require(past.shape() == Dims{shape[0], shape[1], past.size(2), shape[3]},
            "expected a past that grows to the shape {}, got {}", shape, past.shape());
    return concat({past, full(x_.builder, {past.dtype(), {shape[0], shape[1], capacity - past.size(2), shape[3]}}, 0)},
                  2);
  }

  Var written(const Var& past, const Var& news) const {
    return cached_attention::written(grown(past, news), take(key_positions(), positions, 0), news);
  }

  const Inputs& x_;
  const Call& call_;
  Var last_;
  Var cosines_;
  Var sines_;
};

Vars grouped_query_attention(const Inputs& x, const Call& call) {
  enum : size_t {
    LastIndices = 5,
    Total,
    Cosines,
    Sines,
    Positions,
    Bias,
    Sinks,
    KeyScale,
    ValueScale,
    QueryGain,
    KeyGain,
    QueryLengths
  };
  expect_defaults(call, {"sliding_window_cache", "qk_output"});
  for (const char* name : {"k_quant_type", "v_quant_type"}) call.choice(name, {"NONE"});
  expect_absent(call, {KeyScale, ValueScale, QueryLengths});
  Step step(x, call, x[LastIndices]);
  for (const auto& [part, gain, own] :
       {std::tuple(Queries, QueryGain, "q_norm_epsilon"), std::tuple(Keys, KeyGain, "k_norm_epsilon")}) {
    if (x[gain])
      step.parts[part] = invoke(ops::rms_norm, {step.parts[part], x[gain]},
                                {{"epsilon", call.get(call.has(own) ? own : "qk_norm_epsilon")}});
  }
  if (call.flag("do_rotary")) step.rotate(x[Cosines], x[Sines], x[Positions] ? x[Positions] : step.positions);

  Masks masks;
  if (x[Bias]) {
    call.expect_rank(Bias, 4);
    masks.bias = pad_axis(widened(x[Bias]), 3, 0, step.capacity - x[Bias].size(3));
  }
  const bool is_smooth = !x[Sinks] && call.integer("smooth_softmax") == 1;
  if (!x[Sinks] && !is_smooth && call.number("softcap") <= 0) {
    return step.finish_fused(masks.bias, call.flag("causal"), std::max<int64_t>(call.integer("local_window_size"), 0));
  }
  const Var age = step.query_positions() - step.key_positions();
  masks.allow_only(call.flag("causal") ? with_scalar("greaterthanorequal_scalar", age, 0) : step.is_filled());
  if (call.integer("local_window_size") > 0)
    masks.allow_only(with_scalar("lessthan_scalar", age, call.integer("local_window_size")));
  return step.finish(masks, call.number("softcap"), is_smooth ? number_like(x[Queries], 0) : x[Sinks]);
}

// Each layout is a CSR matrix of blocks, whose indices may be padded, and the heads take the layouts in turn.
Vars block_sparse_attention(const Inputs& x, const Call& call) {
  enum : size_t { Offsets = 5, Columns, Total, Lengths, Cosines, Sines };
  call.expect_rank(Offsets, 2);
  call.expect_rank(Columns, 2);
  Step step(x, call, x[Lengths] + -1);
  if (call.flag("do_rotary")) step.rotate(x[Cosines], x[Sines], step.positions);
  const Dim layouts = x[Offsets].size(0);
  const Dim blocks = x[Offsets].size(1) - 1;
  const Var rows = invoke(ops::searchsorted,
                          {x[Offsets], broadcast_to(count_to(x.builder, x[Columns].size(1)), x[Columns].shape())}) +
                   -1;
  const Var cells = rows * size_value(x.builder, blocks) + invoke("relu", {x[Columns]});
  const Var marks = invoke("put_along_axis",
                           {full(x.builder, {DType::Bool, {layouts, (blocks + 1) * blocks}}, 0), cells,
                            full(x.builder, {DType::Bool, cells.shape()}, 1)},
                           {{"axis", 1}});
  const Var by_head =
      take(marks, invoke("fmod", {count_to(x.builder, call.size("num_heads")), size_value(x.builder, layouts)}), 0);
  const Var size = size_value(x.builder, call.size("sparse_block_size"));
  const Var wanted =
      pick(step.query_positions(), 1, 0) / size * size_value(x.builder, blocks) + step.key_positions() / size;
  Masks masks{{}, move_axis(take(by_head, wanted, 1), 0, 1)};
  masks.allow_only(invoke("less_equal", {step.key_positions(), step.query_positions()}));
  return step.finish(masks);
}

// `rows` gives the rows of a table for [batch, time].
template <typename Rows>
Var rotate(const Inputs& x, const Call& call, const Rows& rows) {
  for (const size_t table : {2, 3}) call.expect_rank(table, 2);
  if (x[0].rank() != 4) call.expect_rank(0, 3);
  const Dim& stated = call.size("rotary_embedding_dim");
  const Dim pairs = stated > 0 ? stated / 2 : x[2].size(1);
  const Dim heads = call.size("num_heads") > 0 ? call.size("num_heads") : x[0].size(2) / (2 * pairs);
  const auto table = [&](size_t input) { return rows(narrow(x[input], 1, 0, pairs)); };
  const Var result =
      rotated(x[0].rank() == 3 ? with_heads_split(x[0], heads) : x[0], table(2), table(3), call.flag("interleaved"));
  return x[0].rank() == 3 ? with_heads_joined(result) : result;
}

// One number is the position of the first step.
Var rotary_embedding(const Inputs& x, const Call& call) {
  const Var positions = x[1].rank() == 2 ? x[1] : reshape(x[1], {1, 1}) + count_to(x.builder, x[0].size(-2));
  return rotate(x, call, [&](const Var& table) { return take(table, positions, 0); });
}

// Each pair of features takes its angle from one of three positions: the time, the row or the column.
Var multimodal_rotary_embedding(const Inputs& x, const Call& call) {
  call.expect_rank(1, 3);
  const Axes sections = call.integers("mrope_section");
  return rotate(x, call, [&](const Var& table) {
    const int64_t pairs = table.size(1).value();
    require(
        sections.size() == 3 && std::ranges::all_of(sections, [&](int64_t size) { return size >= 0 && size <= pairs; }),
        "attribute 'mrope_section': expected three parts of {}, got {}", pairs, sections);
    std::vector<double> streams;
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t in_turn = pair < 3 * sections[pair % 3] ? pair % 3 : 0;
      streams.push_back(static_cast<double>(
          call.flag("mrope_layout") ? in_turn : int{pair >= sections[0]} + int{pair >= sections[0] + sections[1]}));
    }
    const Var positions = move_axis(take(x[1], numbers(x.builder, streams, DType::Int64), 0), 0, -1);
    const Var rows = reshape(invoke("take_along_axis", {table, with_axes_merged(positions, 0, 2)}), positions.shape());
    return call.number("scale") == 1 ? rows : rows * call.scalar("scale");
  });
}

Var effective_decay(const Var& decay, const Var& log_rates, const Var& bias, const Call& call) {
  const size_t kind = call.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  if (kind == 0 || !decay) return decay;
  require(log_rates && bias, "attribute 'gate_activation' needs the inputs 'a_log' and 'dt_bias'");
  const Var rates = expand(invoke(ops::exp, {log_rates}), 1);
  const Var sum = decay + reshape(bias, {decay.size(2), -1});
  return kind <= 2 ? invoke("softplus", {sum}) * rates * -1
                   : invoke(ops::sigmoid, {sum * rates}) * call.scalar("gate_lower_bound");
}

// The tokens are one axis or [batch, time], and the state has its value features first.
Vars gated_delta_net(const Inputs& x, const Call& call) {
  enum : size_t { Ends = 3, Decay, Rate, State, LogRates, DecayBias };
  expect_absent(call, {Ends});
  expect_defaults(call, {"state_update_capacity"});
  if (x[State]) call.expect_rank(State, 4);
  const int64_t token_axes = x[Queries].rank() - (x[Keys] ? 2 : 1);
  require((token_axes == 1 || token_axes == 2) && (x[State] || (token_axes == 2 && x[Keys])),
          "expected one or two axes of tokens and the input 'initial_state', got a query of the shape {}",
          x[Queries].shape());
  const Dims tokens = slice(x[Queries].shape(), 0, token_axes);
  const Dim batch = token_axes == 2 ? tokens[0] : x[State].size(0);
  const Dims steps = {batch, product(tokens) / batch};
  const auto by_heads = [&](const Var& each, const Dim& heads) {
    return each ? reshape(widened(each), joined(steps, {heads, -1})) : each;
  };
  Vars parts;
  if (x[Keys]) {
    for (const size_t input : {Queries, Keys, Values}) {
      call.expect_rank(input, token_axes + 2);
      parts.push_back(by_heads(x[input], x[input].size(-2)));
    }
  } else {
    const Dim value_width = x[State].size(1) * x[State].size(2);
    const Dim width = (x[Queries].size(-1) - value_width) / 2;
    for (const Dim& start : {Dim(0), width})
      parts.push_back(by_heads(narrow(x[Queries], -1, start, width), width / x[State].size(3)));
    parts.push_back(by_heads(narrow(x[Queries], -1, 2 * width, value_width), x[State].size(1)));
  }
  for (size_t part = 0; part < 2 && call.flag("qk_l2_norm"); ++part)
    parts[part] =
        parts[part] * invoke(ops::rsqrt, {reduce("reduce_sum", invoke(ops::square, {parts[part]}), {3}, true) + 1e-12});
  const Dim heads = parts[Values].size(2);
  Var rate = by_heads(x[Rate], heads);
  if (rate && call.choice("beta_activation", {"none", "sigmoid"}) == 1) rate = invoke(ops::sigmoid, {rate});
  const Vars results =
      run_linear_attention({parts[Queries], parts[Keys], parts[Values], x[State] ? transpose_matrices(x[State]) : Var(),
                            effective_decay(by_heads(x[Decay], heads), x[LogRates], x[DecayBias], call), rate},
                           call);
  return {cast(reshape(results[0], joined(tokens, slice(results[0].shape(), 2, 4))), x[Queries].dtype()),
          transpose_matrices(results[1])};
}

OpDecl& declare_cached(Registry& registry, const char* name, const char* doc, std::string_view inputs,
                       int total_length) {
  return declare_contrib(
      registry, name, doc, inputs,
      {attr::integer("num_heads"), attr::integer("kv_num_heads"), attr::number("scale", 0), attr::flag("do_rotary"),
       attr::flag("rotary_interleaved"), attr::integer("total_sequence_length").or_input(total_length)});
}

}  // namespace

void declare_contrib_decoding(Registry& registry) {
  const SampleInput steps = floats({1, 3, 32}, -1, 1);
  const SampleInput shared = floats({1, 3, 16}, -1, 1);
  const SampleInput table = floats({8, 8}, -1, 1);
  const auto lengths = [](Shape shape, double value) { return all_equal(std::move(shape), value, DType::Int32); };
  declare_cached(
      registry, "GroupQueryAttention",
      "Causal attention with grouped heads, rotary embedding and a KV cache whose rows have their own lengths.",
      "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? position_ids? "
      "attention_bias? head_sink? "
      "k_scale? v_scale? q_norm_weight? k_norm_weight? query_seqlens?",
      6)
      .attributes({attr::flag("causal", true), attr::integer("local_window_size", -1), attr::number("softcap", 0),
                   attr::integer("smooth_softmax", -1), attr::number("qk_norm_epsilon", 1e-6),
                   attr::number("q_norm_epsilon").optional(), attr::number("k_norm_epsilon").optional(),
                   attr::flag("sliding_window_cache"), attr::integer("qk_output", 0),
                   attr::text("k_quant_type", "NONE"), attr::text("v_quant_type", "NONE"),
                   attr::integer("kv_cache_bit_width").optional()})
      .composite(grouped_query_attention)
      .sample({steps, shared, shared, floats({1, 1, 2, 16}, -1, 1), floats({1, 1, 2, 16}), lengths({1}, 4),
               lengths({}, 5), table, table},
              {{"num_heads", 2}, {"kv_num_heads", 1}, {"total_sequence_length", 5}, {"do_rotary", true}});
  declare_cached(registry, "SparseAttention",
                 "GroupQueryAttention, in which a block of queries sees only some blocks of keys.",
                 "query key? value? past_key past_value block_row_indices block_col_indices total_sequence_length "
                 "key_total_sequence_lengths cos_cache? sin_cache?",
                 7)
      .attributes({attr::integer("sparse_block_size")})
      .composite(block_sparse_attention)
      .sample({steps, shared, shared, floats({1, 1, 3, 16}), floats({1, 1, 3, 16}),
               SampleInput{{1, 2}, 1, 1, DType::Int32, -1}, lengths({1, 1}, 0), lengths({}, 3), lengths({1}, 3)},
              {{"num_heads", 2}, {"kv_num_heads", 1}, {"total_sequence_length", 3}, {"sparse_block_size", 16}});

  const std::initializer_list<AttributeSpec> rotary = {
      attr::integer("num_heads", 0), attr::integer("rotary_embedding_dim", 0), attr::flag("interleaved"),
      attr::flag("is_packed_batching"), attr::number("scale", 1)};
  declare_contrib(registry, "RotaryEmbedding", "Rotates pairs of features by the angles of their positions (RoPE).",
                  "input position_ids cos_cache sin_cache", rotary)
      .composite(rotary_embedding)
      .sample({steps, int64s({1, 3}, 0, 8), table, table});
  declare_contrib(registry, "MRotaryEmbedding",
                  "RotaryEmbedding with three positions for each token, as Qwen's vision models have.",
                  "input position_ids cos_cache sin_cache", rotary)
      .attributes({attr::integers("mrope_section"), attr::flag("mrope_layout")})
      .composite(multimodal_rotary_embedding)
      .sample({steps, int64s({3, 1, 3}, 0, 8), table, table}, {{"mrope_section", Axes{4, 2, 2}}});

  const SampleInput heads = floats({2, 3, 2, 4}, -1, 1);
  declare_contrib(
      registry, "GatedDeltaNet", "LinearAttention, with its gates and norms.",
      "query key? value? cu_seqlens? decay? beta? initial_state? a_log? dt_bias? capture_count? state_update_active?",
      {attr::text("update_rule", "gated_delta"), attr::number("scale", 0), attr::flag("qk_l2_norm"),
       attr::text("gate_activation", "none"), attr::text("beta_activation", "none"),
       attr::number("gate_lower_bound", -5), attr::integer("chunk_size", 64),
       attr::integer("state_update_capacity", 0)})
      .composite(gated_delta_net)
      .sample({heads, heads, heads, std::nullopt, floats({2, 3, 2}, -1, 0), floats({2, 3, 2}, 0, 1),
               SampleInput{{2, 2, 4, 4}, -1, 1, DType::Float32}},
              {{"qk_l2_norm", true}});
}

}  // namespace ndg::core::onnx

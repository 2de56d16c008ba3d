#include "ops/core/fused/cached_attention.h"

#include <limits>

#include "ops/compose.h"

namespace ndg::core::cached_attention {
namespace {

Var widened(const Var& x) { return cast(x, compute_type(x.dtype())); }

void check_shapes(const Inputs& x, const Call& call) {
  for (const size_t input : {Queries, Keys, Values, PastKeys, PastValues}) call.expect_rank(input, 4);
  const Dims queries = x[Queries].shape();
  const Dim shared = x[Keys].size(1);
  const Dim capacity = x[PastKeys].size(2);
  require(shared > 0 && queries[1] / shared * shared == queries[1], "expected key heads that divide {}, got {}",
          queries[1], shared);
  call.expect_shape(Keys, {queries[0], shared, queries[2], queries[3]});
  call.expect_shape(Values, {queries[0], shared, queries[2], x[Values].size(3)});
  call.expect_shape(PastKeys, {queries[0], shared, capacity, queries[3]});
  call.expect_shape(PastValues, {queries[0], shared, capacity, x[Values].size(3)});
  call.expect_shape(Lengths, {queries[0]});
  require(x[ScoreBias] || !x[Kept], "input 'kept' needs the input 'bias'");
  for (const size_t mask : {ScoreBias, Kept}) {
    if (!x[mask]) continue;
    call.expect_rank(mask, 4);
    call.expect_broadcast_to(mask, {queries[0], queries[1], queries[2], x[ScoreBias].size(3)});
  }
  if (!x[Cosines] && !x[Sines]) return;
  require(x[Cosines] && x[Sines], "expected both cosines and sines, or neither");
  call.expect_rank_from(Cosines, 1);
  const Dim pairs = x[Cosines].size(-1);
  require(2 * pairs <= queries[3], "expected at most {} pairs to rotate, got {}", queries[3] / 2, pairs);
  for (const size_t table : {Cosines, Sines}) call.expect_broadcast_to(table, {queries[0], queries[2], 2, pairs});
}

Var rotated(const Var& heads, const Inputs& x, bool interleaves) {
  if (!x[Cosines]) return heads;
  const Dim pairs = x[Cosines].size(-1);
  const auto table = [&](size_t input, int64_t half) {
    return expand(pick(broadcast_to(widened(x[input]), {heads.size(0), heads.size(2), 2, pairs}), 2, half), 1);
  };
  const Var a = narrow(heads, 3, 0, pairs, interleaves ? 2 : 1);
  const Var b = narrow(heads, 3, interleaves ? 1 : pairs, pairs, interleaves ? 2 : 1);
  const int64_t axis = interleaves ? 4 : 3;
  const Var turned = concat({expand(a * table(Cosines, 0) - b * table(Sines, 0), axis),
                             expand(b * table(Cosines, 1) + a * table(Sines, 1), axis)},
                            axis);
  return concat({reshape(turned, joined(slice(heads.shape(), 0, 3), {2 * pairs})),
                 narrow(heads, 3, 2 * pairs, heads.size(3) - 2 * pairs)},
                3);
}

// Marks the keys that each query sees, as [batch, 1, time, capacity]. The positions and the last ones have rank 4.
Var visible_keys(const Var& positions, const Var& last, const Dim& capacity, const Call& call) {
  const Var keys = count_to(last.builder(), capacity);
  const Var own = invoke("minimum", {positions, last});
  Var visible = invoke("less_equal", {keys, call.flag("is_causal") ? own : last});
  if (call.integer("window") <= 0) return visible;
  return invoke("boolean_and", {visible, invoke("greater", {keys, own + -call.integer("window")})});
}

Vars attend(const Inputs& x, const Call& call) {
  check_shapes(x, call);
  const Var queries = rotated(widened(x[Queries]), x, call.flag("interleaves"));
  const Dim batch = queries.size(0);
  const Dim time = queries.size(2);
  const Dim capacity = x[PastKeys].size(2);
  const Var room = size_value(x.builder, x[ScoreBias] ? min(capacity, x[ScoreBias].size(3)) : capacity);
  const Var last = expand(invoke("relu", {invoke("minimum", {x[Lengths], room}) + -1}), 1);
  const Var positions = invoke("relu", {last - size_value(x.builder, time - 1)}) + count_to(x.builder, time);
  const Var keys = written(x[PastKeys], positions, rotated(widened(x[Keys]), x, call.flag("interleaves")));
  const Var values = written(x[PastValues], positions, x[Values]);

  // The queries of a group are the rows of one matrix, so no key is repeated.
  const Dims by_heads = {batch, queries.size(1), time};
  const Dims by_groups = {batch, keys.size(1), queries.size(1) / keys.size(1) * time};
  const DType dtype = queries.dtype();
  Var scores = matmul(reshape(queries, joined(by_groups, {queries.size(3)})), transpose_matrices(cast(keys, dtype)));
  scores = reshape(scores, joined(by_heads, {capacity})) * call.scalar("scale");
  if (x[ScoreBias]) {
    const auto whole = [&](const Var& mask) { return pad_axis(mask, 3, 0, capacity - mask.size(3)); };
    const Var bias = whole(cast(x[ScoreBias], dtype));
    scores = x[Kept] ? select(whole(x[Kept]), scores + bias, bias) : scores + bias;
  }
  const Var last_of_row = along_axis(flat(last), 0, 4);
  scores = select(visible_keys(reshape(positions, {batch, 1, time, 1}), last_of_row, capacity, call), scores,
                  number_like(scores, -std::numeric_limits<double>::infinity()));
  Var weights = invoke(ops::softmax, {scores});
  if (call.flag("nan_to_zero")) weights = select(invoke(ops::is_nan, {weights}), number_like(weights, 0), weights);
  const Var is_filled = invoke("less_equal", {expand(count_to(x.builder, capacity), 1), last_of_row});
  const Var known = select(is_filled, cast(values, dtype), number_like(weights, 0));
  const Var result = matmul(reshape(weights, joined(by_groups, {capacity})), known);
  return {cast(reshape(result, joined(by_heads, {values.size(3)})), x[Queries].dtype()), keys, values};
}

}  // namespace

Var written(const Var& cache, const Var& positions, const Var& news) {
  const Dim heads = cache.size(0) * cache.size(1);
  const Var starts = reshape(count_to(cache.builder(), heads), {cache.size(0), cache.size(1), 1}) *
                     size_value(cache.builder(), cache.size(2));
  const Var rows = reshape(cache, {heads * cache.size(2), cache.size(3)});
  return reshape(put(rows, starts + expand(positions, 1), cast(news, cache.dtype()), "replace"), cache.shape());
}

void declare(Registry& registry) {
  const auto small = [](const Shape& shape) { return SampleInput{shape, -1, 1}; };
  const auto step = [&](int64_t time) { return small({2, 2, time, 16}); };
  const SampleInput cache = small({2, 2, 40, 16});
  const SampleInput lengths{{2}, 1, 41, DType::Int64};
  registry.declare_internal(ops::cached_attention, "cached_attention", "Attention that appends to a KV cache.")
      .inputs({"queries",
               "keys",
               "values",
               "past_keys",
               "past_values",
               {"lengths", TypeSet::Integer},
               optional("bias"),
               optional("kept"),
               optional("cosines"),
               optional("sines")})
      .attributes({attr::number("scale"), attr::flag("is_causal"), attr::integer("window", 0),
                   attr::flag("interleaves"), attr::flag("nan_to_zero")})
      .precision(PrecisionClass::Accumulated)
      .composite(attend)
      .sample({small({2, 6, 1, 16}), step(1), step(1), cache, cache, lengths, std::nullopt, std::nullopt,
               small({2, 1, 2, 8}), small({2, 1, 2, 8})},
              {{"scale", 0.25}, {"is_causal", true}})
      .sample({small({2, 4, 19, 16}), step(19), step(19), cache, cache, lengths, std::nullopt, std::nullopt,
               small({1, 19, 1, 4}), small({1, 19, 1, 4})},
              {{"scale", 0.25}, {"is_causal", true}, {"window", 7}, {"interleaves", true}})
      .sample({step(3), step(3), step(3), cache, cache, lengths, small({1, 2, 3, 32}),
               SampleInput{{2, 1, 1, 32}, 0, 2, DType::Bool}},
              {{"scale", 0.5}});
}

}  // namespace ndg::core::cached_attention

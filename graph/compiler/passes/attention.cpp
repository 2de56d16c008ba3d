// This pattern finds softmax(scale queries keys + masks) values, however the scale and the masks are applied, and
// however the batch is regrouped on the way.
#include "graph/compiler/passes/attention.h"

#include "graph/compiler/passes/passes.h"
#include "graph/eager/dispatch.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

using Mask = AttentionPattern::Mask;

struct Scores {
  const Node* matmul = nullptr;
  double scale = 1;
  std::vector<Mask> masks{};
};

// Returns the value from before a reshape of its batch alone, if it has had one.
ValueId before_regrouping(const Rewriter& graph, ValueId value) {
  const Node* reshape = graph.producer(value, ops::reshape);
  if (reshape == nullptr || graph.readers(value) != 1) return value;
  const Type before = graph.type(reshape->inputs[0]);
  const bool keeps_matrices =
      before.rank() >= 2 && graph.type(value).rank() >= 2 && matrix_of(before) == matrix_of(graph.type(value));
  return keeps_matrices ? reshape->inputs[0] : value;
}

// Two terms are added to each other first, and not to the score in turn. That changes only the rounding if one is too
// small to cancel a huge other, as a table of relative positions is.
bool is_moderate_constant(const Rewriter& graph, ValueId term) {
  constexpr double kMaxSize = 128;
  const NDArray* constant = graph.constant(term);
  if (constant == nullptr || constant->count() == 0) return false;
  const auto extreme = [&](ops::Handle op, const Value& x) {
    return run_op(declaration_of(op), {x}, Attributes(declaration_of(op).attribute_specs), {Device::cpu()}).front();
  };
  return scalars_of(extreme(ops::reduce_max, extreme(ops::square, *constant)).dense()).front().to_double() <=
         kMaxSize * kMaxSize;
}

std::optional<Scores> scores_of(const Rewriter& graph, ValueId value, int depth = 0) {
  constexpr int kMaxMasks = 3;
  value = before_regrouping(graph, value);
  const DType dtype = graph.type(value).dtype;
  if (graph.readers(value) != 1 || depth > kMaxMasks || graph.type(value).rank() < 2) return std::nullopt;
  const auto [unscaled, scale] = graph.without_factor(value);
  if (const Node* matmul = graph.producer(unscaled, ops::matrix_product);
      matmul != nullptr && graph.readers(unscaled) == 1)
    return Scores{matmul, scale};

  const Node* sum = graph.producer(value, ops::add);
  const Node* choice = graph.producer(value, ops::where);
  for (size_t side = 0; side < 2 && (sum != nullptr || choice != nullptr); ++side) {
    const ValueId inner = sum != nullptr ? sum->inputs[side] : choice->inputs[1 + side];
    Mask mask = sum != nullptr ? Mask{sum->inputs[1 - side]}
                               : Mask{choice->inputs[0], graph.number(choice->inputs[2 - side]), side == 1};
    const bool suits = sum != nullptr ? graph.type(mask.array).dtype == dtype : mask.fill.has_value();
    std::optional<Scores> scores = suits ? scores_of(graph, inner, depth + 1) : std::nullopt;
    if (!scores || graph.type(inner).dtype != dtype || graph.type(inner).shape != graph.type(value).shape) continue;
    if (!mask.fill && graph.number(mask.array) == 0) return scores;
    const auto is_large_term = [&](const Mask& each) { return !each.fill && !is_moderate_constant(graph, each.array); };
    if (!mask.fill && std::ranges::any_of(scores->masks, is_large_term) && is_large_term(mask)) continue;
    mask.batch = batch_of(graph.type(value));
    scores->masks.push_back(mask);
    return scores;
  }
  return std::nullopt;
}

// Returns the weights from before their NaNs are made zeros, if they are.
ValueId before_zeroing_nan(const Rewriter& graph, ValueId weights) {
  const Node* choice = graph.producer(weights, ops::where);
  const Node* test = choice != nullptr ? graph.producer(choice->inputs[0], ops::is_nan) : nullptr;
  const bool zeroes = test != nullptr && test->inputs[0] == choice->inputs[2] && graph.number(choice->inputs[1]) == 0 &&
                      graph.readers(weights) == 1 && graph.type(weights).shape == graph.type(test->inputs[0]).shape;
  return zeroes ? test->inputs[0] : weights;
}

// Returns the value from before a cast, if nothing else reads it.
ValueId before_cast(const Rewriter& graph, ValueId value) {
  const Node* cast = graph.producer(value, ops::cast);
  return cast != nullptr && graph.readers(value) == 1 ? cast->inputs[0] : value;
}

}  // namespace

ValueId regrouped(Rewriter& graph, const Node& node, ValueId value, const Dims& from, const Dims& to, bool is_mask) {
  const Type type = graph.type(value);
  if (from == to || (is_mask && type.rank() <= 2)) return value;
  const auto view = [&](ops::Handle op, ValueId x, const Dims& shape) {
    return std::ranges::all_of(shape, &Dim::is_fixed)
               ? graph.add_before(node, op, {x}, {{"shape", shape}})
               : graph.add_before(node, op, {x}, {{"shape", shape}}, {type.dtype, shape});
  };
  const int64_t shared = std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  const int64_t leading = std::max<int64_t>(type.rank() - 2 - shared, 0);
  if (is_mask && product(slice(type.shape, 0, leading)).is(1))
    return view(ops::reshape, value, slice(type.shape, leading, type.rank()));
  return view(ops::reshape, view(ops::broadcast_to, value, joined(from, matrix_of(type))), joined(to, matrix_of(type)));
}

AttentionPattern::Masking AttentionPattern::masking(Rewriter& graph, const Node& node, const Dims& batch) const {
  Masking masking;
  for (Mask mask : masks) {
    mask.array = regrouped(graph, node, mask.array, mask.batch, batch, true);
    if (!mask.fill) {
      masking.bias =
          masking.bias != kAbsent ? graph.add_before(node, ops::add, {masking.bias, mask.array}) : mask.array;
      continue;
    }
    const auto choose = [&](ValueId so_far, double unmasked, double masked, DType dtype) {
      const auto number = [&](double value) {
        return graph.add_before(node, ops::fill, {}, {{"shape", Axes()}, {"value", value}, {"dtype", dtype}});
      };
      ValueIds inputs = {mask.array, so_far != kAbsent ? so_far : number(unmasked), number(masked)};
      if (mask.fills_where_true) std::swap(inputs[1], inputs[2]);
      return graph.add_before(node, ops::where, inputs);
    };
    masking = {choose(masking.bias, 0, *mask.fill, DType::Float32), choose(masking.kept, 1, 0, DType::Bool)};
  }
  return masking;
}

std::optional<AttentionPattern> find_attention(const Rewriter& graph, const Node& node) {
  if (!node.is(ops::matrix_product)) return std::nullopt;
  const ValueId final_weights = before_regrouping(graph, node.inputs[0]);
  const ValueId weights = before_zeroing_nan(graph, final_weights);
  const bool zeroes_nan = weights != final_weights;
  // Models in half types do their softmax in float32, as the kernels do.
  const DType dtype = graph.type(weights).dtype;
  const ValueId wide = is_half(dtype) ? before_cast(graph, weights) : weights;
  const Node* softmax = graph.producer(wide, ops::softmax);
  const int64_t rank = graph.type(weights).rank();
  if (softmax == nullptr || graph.readers(weights) != (zeroes_nan ? 2 : 1) ||
      (wide != weights && (graph.readers(wide) != 1 || graph.type(wide).dtype != DType::Float32)) ||
      checked_axis(softmax->attributes.integer("axis"), rank) != rank - 1)
    return std::nullopt;
  const std::optional<Scores> scores =
      scores_of(graph, wide != weights ? before_cast(graph, softmax->inputs[0]) : softmax->inputs[0]);
  if (!scores) return std::nullopt;
  const auto [queries, query_scale] = graph.without_factor(scores->matmul->inputs[0]);
  const auto [keys, key_scale] = graph.without_factor(scores->matmul->inputs[1]);
  if (graph.type(queries).dtype != dtype) return std::nullopt;
  return AttentionPattern{queries,
                          keys,
                          node.inputs[1],
                          batch_of(graph.type(scores->matmul->outputs[0])),
                          batch_of(graph.type(node.inputs[0])),
                          scores->masks,
                          {{"scale", scores->scale * query_scale * key_scale}, {"nan_to_zero", zeroes_nan}}};
}

void match_attention(Rewriter& graph, const Node& node) {
  const std::optional<AttentionPattern> found = find_attention(graph, node);
  if (!found) return;
  const auto& [queries, keys, values, first_batch, last_batch, masks, attributes] = *found;
  const Type result = graph.type(node.outputs[0]);

  // The op works in the finest of the batches, since an axis can be split in any layout.
  Dims batch = last_batch;
  for (const Mask& mask : masks) batch = mask.batch.size() > batch.size() ? mask.batch : batch;
  if (batch != last_batch && batch_of(result) != last_batch) return;
  ValueIds inputs = {regrouped(graph, node, queries, first_batch, batch),
                     regrouped(graph, node, keys, first_batch, batch),
                     regrouped(graph, node, values, last_batch, batch)};
  if (!graph.supports(ops::fused_attention, graph.types(inputs), attributes)) return;
  const auto [bias, kept] = found->masking(graph, node, batch);
  inputs.insert(inputs.end(), {bias, kept});
  if (batch == last_batch) return graph.replace(node, ops::fused_attention, inputs, attributes);
  const ValueId fused = graph.add_before(node, ops::fused_attention, inputs, attributes,
                                         {result.dtype, joined(batch, matrix_of(result))});
  graph.replace(node, ops::reshape, {fused}, {{"shape", result.shape}});
}

}  // namespace ndg::core

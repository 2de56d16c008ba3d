// This pattern finds softmax(scale queries keys + masks) values, however the scale and the masks are applied, and
// however the batch is regrouped on the way.
#include "graph/compiler/passes/attention.h"

#include "graph/compiler/passes/passes.h"
#include "graph/eager/dispatch.h"
#include "ops/core/fused/attention.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

using Mask = AttentionPattern::Mask;

struct Scores {
  const Node* matmul = nullptr;
  double scale = 1;
  std::vector<Mask> masks{};
};

// Sees a graph as if nothing else read the pattern's values, where that is allowed.
struct Search {
  bool is_read_by(ValueId value, int count) const { return readers == Readers::Any || graph.readers(value) == count; }

  const Rewriter& graph;
  Readers readers;
};

// Returns the value from before a reshape of its batch alone, if it has had one.
ValueId before_regrouping(const Search& search, ValueId value) {
  const Rewriter& graph = search.graph;
  const Node* reshape = graph.producer(value, ops::reshape);
  if (reshape == nullptr || !search.is_read_by(value, 1)) return value;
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

std::optional<Scores> scores_of(const Search& search, ValueId value, int depth = 0) {
  constexpr int kMaxMasks = 3;
  const Rewriter& graph = search.graph;
  value = before_regrouping(search, value);
  const DType dtype = graph.type(value).dtype;
  if (!search.is_read_by(value, 1) || depth > kMaxMasks || graph.type(value).rank() < 2) return std::nullopt;
  const auto [unscaled, scale] = graph.without_factor(value);
  if (const Node* matmul = graph.producer(unscaled, ops::matrix_product);
      matmul != nullptr && search.is_read_by(unscaled, 1))
    return Scores{matmul, scale};

  const Node* sum = graph.producer(value, ops::add);
  const Node* choice = graph.producer(value, ops::where);
  for (size_t side = 0; side < 2 && (sum != nullptr || choice != nullptr); ++side) {
    const ValueId inner = sum != nullptr ? sum->inputs[side] : choice->inputs[1 + side];
    Mask mask = sum != nullptr ? Mask{sum->inputs[1 - side]}
                               : Mask{choice->inputs[0], graph.number(choice->inputs[2 - side]), side == 1};
    const bool suits = sum != nullptr ? graph.type(mask.array).dtype == dtype : mask.fill.has_value();
    std::optional<Scores> scores = suits ? scores_of(search, inner, depth + 1) : std::nullopt;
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
ValueId before_zeroing_nan(const Search& search, ValueId weights) {
  const Rewriter& graph = search.graph;
  const Node* choice = graph.producer(weights, ops::where);
  const Node* test = choice != nullptr ? graph.producer(choice->inputs[0], ops::is_nan) : nullptr;
  const bool zeroes = test != nullptr && test->inputs[0] == choice->inputs[2] && graph.number(choice->inputs[1]) == 0 &&
                      search.is_read_by(weights, 1) && graph.type(weights).shape == graph.type(test->inputs[0]).shape;
  return zeroes ? test->inputs[0] : weights;
}

// Returns the value from before a cast, if nothing else reads it.
ValueId before_cast(const Search& search, ValueId value) {
  const Node* cast = search.graph.producer(value, ops::cast);
  return cast != nullptr && search.is_read_by(value, 1) ? cast->inputs[0] : value;
}

// Returns the node that leaves some weights and makes the others zeros, if there is one.
const Node* dropout_of(const Search& search, ValueId weights) {
  const Rewriter& graph = search.graph;
  const Node* choice = graph.producer(weights, ops::where);
  const bool drops = choice != nullptr && graph.number(choice->inputs[2]) == 0 && search.is_read_by(weights, 1) &&
                     graph.type(choice->inputs[0]).dtype == DType::Bool &&
                     graph.type(choice->inputs[1]).dtype == graph.type(weights).dtype &&
                     graph.type(choice->inputs[1]).shape == graph.type(weights).shape;
  return drops ? choice : nullptr;
}

// Returns the half that a value was widened from, under the same permutations, or else the value.
ValueId as_half(Rewriter& graph, const Node& node, ValueId value) {
  const Node* view = graph.producer(value, ops::permute);
  if (view == nullptr) return graph.before_widening(value);
  const ValueId half = as_half(graph, node, view->inputs[0]);
  if (half == view->inputs[0]) return value;
  return graph.add_before(node, ops::permute, {half}, named_attributes(*view));
}

}  // namespace

bool is_repeated_in_runs(Dims from, const Dims& to) {
  if (from.size() > to.size()) return false;
  from.insert(from.begin(), to.size() - from.size(), 1);
  const auto first_stretched = std::ranges::mismatch(from, to).in1;
  return std::all_of(first_stretched, from.end(), [](const Dim& size) { return size == 1; });
}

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

std::optional<AttentionPattern> find_attention(const Rewriter& graph, const Node& node, Readers readers) {
  if (!node.is(ops::matrix_product)) return std::nullopt;
  const Search search{graph, readers};
  // A dropout's mask is not regrouped, so it is looked for only where the weights have the second matmul's batch.
  const Node* dropout = dropout_of(search, node.inputs[0]);
  const auto [final_weights, dropout_scale] = dropout != nullptr
                                                  ? graph.without_factor(dropout->inputs[1])
                                                  : Rewriter::Multiple{before_regrouping(search, node.inputs[0])};
  const ValueId weights = before_zeroing_nan(search, final_weights);
  const bool zeroes_nan = weights != final_weights;
  // Models in half types do their softmax in float32, as the kernels do.
  const DType dtype = graph.type(weights).dtype;
  const ValueId wide = is_half(dtype) ? before_cast(search, weights) : weights;
  const Node* softmax = graph.producer(wide, ops::softmax);
  const int64_t rank = graph.type(weights).rank();
  if (softmax == nullptr || !search.is_read_by(weights, zeroes_nan ? 2 : 1) ||
      (wide != weights && (!search.is_read_by(wide, 1) || graph.type(wide).dtype != DType::Float32)) ||
      checked_axis(softmax->attributes.integer("axis"), rank) != rank - 1)
    return std::nullopt;
  const std::optional<Scores> scores =
      scores_of(search, wide != weights ? before_cast(search, softmax->inputs[0]) : softmax->inputs[0]);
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
                          scores->matmul,
                          softmax,
                          query_scale,
                          key_scale,
                          scores->scale,
                          zeroes_nan ? graph.producer(final_weights)->inputs[0] : kAbsent,
                          dropout != nullptr ? dropout->inputs[0] : kAbsent,
                          dropout_scale};
}

bool AttentionPattern::regroups() const {
  return first_batch != last_batch ||
         std::ranges::any_of(masks, [&](const Mask& mask) { return mask.batch != last_batch; });
}

NamedAttributes AttentionPattern::attributes() const {
  NamedAttributes all = {{"scale", score_scale * query_scale * key_scale}, {"nan_to_zero", is_nan != kAbsent}};
  if (survivors != kAbsent) all.emplace_back("dropout_scale", dropout_scale);
  return all;
}

ValueIds before_widening(Rewriter& graph, const Node& node, const ValueIds& operands,
                         const NamedAttributes& attributes) {
  ValueIds halves;
  for (const ValueId operand : operands) halves.push_back(as_half(graph, node, operand));
  const DType dtype = graph.type(halves.front()).dtype;
  const bool suit = std::ranges::all_of(halves, [&](ValueId half) { return graph.type(half).dtype == dtype; }) &&
                    graph.supports(ops::fused_attention,
                                   graph.types({halves.begin(), halves.begin() + fused::ScoreBias}), attributes);
  return suit ? halves : operands;
}

void give_instead(Rewriter& graph, const Node& node, ValueId value) {
  const Type wanted = graph.type(node.outputs[0]);
  const DType dtype = graph.type(value).dtype;
  if (dtype == wanted.dtype) return graph.replace(node, ops::reshape, {value}, {{"shape", wanted.shape}});
  value = graph.add_before(node, ops::reshape, {value}, {{"shape", wanted.shape}}, {dtype, wanted.shape});
  graph.replace(node, ops::cast, {value}, {{"dtype", wanted.dtype}});
  const Node* reader = graph.only_reader(node.outputs[0]);
  while (reader != nullptr && (reader->is(ops::permute) || reader->is(ops::reshape)) && reader->inputs.size() == 1) {
    value = graph.add_before(*reader, *reader->op->handle, {value}, named_attributes(*reader),
                             {dtype, graph.type(reader->outputs[0]).shape});
    reader = graph.only_reader(reader->outputs[0]);
  }
  if (reader != nullptr && reader->is(ops::cast) && graph.type(reader->outputs[0]).dtype == dtype)
    give_instead(graph, *reader, value);
}

void match_attention(Rewriter& graph, const Node& node) {
  const std::optional<AttentionPattern> found = find_attention(graph, node);
  if (!found || found->survivors != kAbsent) return;
  const Dims& first_batch = found->first_batch;
  const Dims& last_batch = found->last_batch;
  const NamedAttributes attributes = found->attributes();
  const Type result = graph.type(node.outputs[0]);

  // The op works in the finest of the batches, since an axis can be split in any layout.
  Dims batch = last_batch;
  for (const Mask& mask : found->masks) batch = mask.batch.size() > batch.size() ? mask.batch : batch;
  if (batch != last_batch && batch_of(result) != last_batch) return;
  ValueIds inputs = before_widening(graph, node, {found->queries, found->keys, found->values}, attributes);
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = regrouped(graph, node, inputs[i], i == fused::Values ? last_batch : first_batch, batch);
  if (!graph.supports(ops::fused_attention, graph.types(inputs), attributes)) return;
  const auto [bias, kept] = found->masking(graph, node, batch);
  inputs.insert(inputs.end(), {bias, kept});
  const Type fused{graph.type(inputs[0]).dtype,
                   joined(batch == last_batch ? batch_of(result) : batch, matrix_of(result))};
  if (batch == last_batch && fused.dtype == result.dtype)
    return graph.replace(node, ops::fused_attention, inputs, attributes);
  give_instead(graph, node, graph.add_before(node, ops::fused_attention, inputs, attributes, fused));
}

}  // namespace ndg::core

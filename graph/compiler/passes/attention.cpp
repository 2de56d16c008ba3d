// This pattern finds softmax(scale queries keys + masks) values, however the scale and the masks are applied.
#include "graph/compiler/passes/passes.h"

namespace ndg::core {
namespace {

struct Mask {
  ValueId array;  // It is added, or else it chooses between the score and `fill`.
  std::optional<double> fill{};
  bool fills_where_true = false;
};

struct Scores {
  const Node* matmul = nullptr;
  double scale = 1;
  std::vector<Mask> masks{};
};

std::optional<Scores> scores_of(const Rewriter& graph, ValueId value, int depth = 0) {
  constexpr int kMaxMasks = 3;
  const DType dtype = graph.type(value).dtype;
  if (graph.readers(value) != 1 || depth > kMaxMasks) return std::nullopt;
  const auto [unscaled, scale] = graph.without_factor(value);
  if (const Node* matmul = graph.producer(unscaled, ops::matrix_product);
      matmul != nullptr && graph.readers(unscaled) == 1)
    return Scores{matmul, scale};

  const Node* sum = graph.producer(value, ops::add);
  const Node* choice = graph.producer(value, ops::where);
  for (size_t side = 0; side < 2 && (sum != nullptr || choice != nullptr); ++side) {
    const ValueId inner = sum != nullptr ? sum->inputs[side] : choice->inputs[1 + side];
    const Mask mask = sum != nullptr ? Mask{sum->inputs[1 - side]}
                                     : Mask{choice->inputs[0], graph.number(choice->inputs[2 - side]), side == 1};
    const bool suits = sum != nullptr ? graph.type(mask.array).dtype == dtype : mask.fill.has_value();
    std::optional<Scores> scores = suits ? scores_of(graph, inner, depth + 1) : std::nullopt;
    if (!scores || graph.type(inner).dtype != dtype || graph.type(inner).shape != graph.type(value).shape) continue;
    if (!mask.fill && graph.number(mask.array) == 0) return scores;
    // Two terms would be added to each other first, and not to the score in turn.
    if (!mask.fill && std::ranges::any_of(scores->masks, [](const Mask& each) { return !each.fill; })) continue;
    scores->masks.push_back(mask);
    return scores;
  }
  return std::nullopt;
}

// A score becomes `bias` where `kept` is false, and else has that added. Either may be absent.
struct Masking {
  ValueId bias = kAbsent;
  ValueId kept = kAbsent;
};

Masking masking_of(Rewriter& graph, const Node& node, const std::vector<Mask>& masks) {
  Masking masking;
  for (const Mask& mask : masks) {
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

// Returns the weights from before their NaNs are made zeros, if they are.
ValueId before_zeroing_nan(const Rewriter& graph, ValueId weights) {
  const Node* choice = graph.producer(weights, ops::where);
  const Node* test = choice != nullptr ? graph.producer(choice->inputs[0], ops::is_nan) : nullptr;
  const bool zeroes = test != nullptr && test->inputs[0] == choice->inputs[2] && graph.number(choice->inputs[1]) == 0 &&
                      graph.readers(weights) == 1 && graph.type(weights).shape == graph.type(test->inputs[0]).shape;
  return zeroes ? test->inputs[0] : weights;
}

}  // namespace

void match_attention(Rewriter& graph, const Node& node) {
  if (!node.is(ops::matrix_product)) return;
  const ValueId weights = before_zeroing_nan(graph, node.inputs[0]);
  const bool zeroes_nan = weights != node.inputs[0];
  const Node* softmax = graph.producer(weights, ops::softmax);
  const int64_t rank = graph.type(weights).rank();
  if (softmax == nullptr || graph.readers(weights) != (zeroes_nan ? 2 : 1) ||
      checked_axis(softmax->attributes.integer("axis"), rank) != rank - 1)
    return;
  const std::optional<Scores> scores = scores_of(graph, softmax->inputs[0]);
  if (!scores) return;

  const auto [queries, query_scale] = graph.without_factor(scores->matmul->inputs[0]);
  const auto [keys, key_scale] = graph.without_factor(scores->matmul->inputs[1]);
  const ValueId values = node.inputs[1];
  const DType dtype = graph.type(weights).dtype;
  const NamedAttributes attributes = {{"scale", scores->scale * query_scale * key_scale}, {"nan_to_zero", zeroes_nan}};
  if (graph.type(queries).dtype != dtype ||
      !graph.supports(ops::fused_attention, graph.types({queries, keys, values}), attributes))
    return;
  const auto [bias, kept] = masking_of(graph, node, scores->masks);
  graph.replace(node, ops::fused_attention, {queries, keys, values, bias, kept}, attributes);
}

}  // namespace ndg::core

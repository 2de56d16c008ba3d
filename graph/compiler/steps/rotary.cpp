#include "graph/compiler/steps/rotary.h"

#include "ops/core/fused/cached_attention.h"

namespace ndg::core {
namespace {

constexpr int64_t kFeatureAxis = 3;

// The tables broadcast to [batch, 1, time, features], or to half as many features if the two halves share them.
struct Rotation {
  ValueId x;
  ValueId cosines;
  ValueId sines;
  bool shares_tables = false;
  bool interleaves = false;
};

bool is_on_axis(const Node& node, const Rewriter& graph, int64_t axis) {
  return checked_axis(node.attributes.integer("axis"), graph.type(node.outputs[0]).rank()) == axis;
}

// Returns x, if the value is the first or the second feature of each of its pairs.
ValueId paired_features(const Rewriter& graph, ValueId value, int64_t half, bool interleaves) {
  const Node* part = graph.producer(value, ops::narrow);
  if (part == nullptr || graph.type(value).rank() != 4 || !is_on_axis(*part, graph, kFeatureAxis)) return kAbsent;
  const Dim pairs = graph.type(value).size(kFeatureAxis);
  const bool suits = graph.type(part->inputs[0]).size(kFeatureAxis) == 2 * pairs &&
                     part->attributes.size("step") == (interleaves ? 2 : 1) &&
                     part->attributes.size("start") == (interleaves ? 1 : pairs) * half;
  return suits ? part->inputs[0] : kAbsent;
}

// Returns the other factor, if the value is a product with one that passes the test.
template <typename Test>
ValueId factor_beside(const Rewriter& graph, ValueId value, const Test& test) {
  const Node* product = graph.producer(value, ops::multiply);
  for (size_t side = 0; side < 2 && product != nullptr; ++side) {
    if (test(product->inputs[side])) return product->inputs[1 - side];
  }
  return kAbsent;
}

// transformers writes x cos + concat(-second half, first half) sin.
std::optional<Rotation> with_half_turned(const Rewriter& graph, ValueId value) {
  const Node* sum = graph.producer(value, ops::add);
  for (size_t side = 0; side < 2 && sum != nullptr; ++side) {
    ValueId x = kAbsent;
    const ValueId sines = factor_beside(graph, sum->inputs[side], [&](ValueId turned) {
      const Node* halves = graph.producer(turned, ops::concat);
      const Node* negated = halves != nullptr ? graph.producer(halves->inputs[0], ops::negate) : nullptr;
      if (negated == nullptr || halves->inputs.size() != 2 || !is_on_axis(*halves, graph, kFeatureAxis)) return false;
      x = paired_features(graph, halves->inputs[1], 0, false);
      return x != kAbsent && x == paired_features(graph, negated->inputs[0], 1, false);
    });
    if (sines == kAbsent) continue;
    const ValueId cosines = factor_beside(graph, sum->inputs[1 - side], [&](ValueId factor) { return factor == x; });
    if (cosines != kAbsent) return Rotation{x, cosines, sines};
  }
  return std::nullopt;
}

// ONNX's ops stack cos a - sin b and sin a + cos b, and merge the new axis with the features.
std::optional<Rotation> with_pairs_stacked(const Rewriter& graph, ValueId value) {
  const Node* merged = graph.producer(value, ops::reshape);
  const Node* stack = merged != nullptr ? graph.producer(merged->inputs[0], ops::concat) : nullptr;
  if (stack == nullptr || stack->inputs.size() != 2 || graph.type(stack->outputs[0]).rank() != 5) return std::nullopt;
  const bool interleaves = is_on_axis(*stack, graph, kFeatureAxis + 1);
  const auto stacked = [&](size_t half, ops::Handle op) {
    const Node* expanded = graph.producer(stack->inputs[half], ops::reshape);
    return expanded != nullptr ? graph.producer(expanded->inputs[0], op) : nullptr;
  };
  const Node* first = stacked(0, ops::subtract);
  const Node* second = stacked(1, ops::add);
  if (first == nullptr || second == nullptr || (!interleaves && !is_on_axis(*stack, graph, kFeatureAxis)))
    return std::nullopt;
  ValueId x = kAbsent;
  const auto table = [&](const Node* sum, size_t half) {
    return factor_beside(graph, sum->inputs[half], [&](ValueId factor) {
      const ValueId whole = paired_features(graph, factor, static_cast<int64_t>(half), interleaves);
      if (x == kAbsent) x = whole;
      return whole != kAbsent && whole == x;
    });
  };
  const ValueId cosines = table(first, 0);
  const ValueId sines = table(first, 1);
  if (cosines == kAbsent || sines == kAbsent || table(second, 0) != sines || table(second, 1) != cosines)
    return std::nullopt;
  return Rotation{x, cosines, sines, true, interleaves};
}

std::optional<Rotation> rotation_of(const Rewriter& graph, ValueId value) {
  std::optional<Rotation> found = with_half_turned(graph, value);
  if (!found) found = with_pairs_stacked(graph, value);
  if (!found) return std::nullopt;
  const Type x = graph.type(found->x);
  const auto suits = [&](ValueId id) {
    const Type table = graph.type(id);
    return table.dtype == x.dtype && table.rank() == 4 && table.size(1) == 1 &&
           table.size(kFeatureAxis) * (found->shares_tables ? 2 : 1) == x.size(kFeatureAxis);
  };
  return x.shape == graph.type(value).shape && suits(found->cosines) && suits(found->sines) ? found : std::nullopt;
}

}  // namespace

void take_rotary_embedding(Rewriter& graph, const Node& node, ValueIds& inputs, NamedAttributes& attributes) {
  namespace cached = cached_attention;
  const std::optional<Rotation> queries = rotation_of(graph, inputs[cached::Queries]);
  const std::optional<Rotation> keys = queries ? rotation_of(graph, inputs[cached::Keys]) : std::nullopt;
  if (!keys || keys->cosines != queries->cosines || keys->sines != queries->sines ||
      keys->interleaves != queries->interleaves)
    return;
  const auto by_halves = [&](ValueId table) {
    const Type type = graph.type(table);
    const int64_t halves = keys->shares_tables ? 1 : 2;
    const Dims shape = {type.size(0), type.size(2), halves, type.size(kFeatureAxis) / halves};
    return graph.add_before(node, ops::reshape, {table}, {{"shape", shape}}, {type.dtype, shape});
  };
  inputs[cached::Queries] = queries->x;
  inputs[cached::Keys] = keys->x;
  inputs[cached::Cosines] = by_halves(keys->cosines);
  inputs[cached::Sines] = by_halves(keys->sines);
  attributes.emplace_back("interleaves", keys->interleaves);
}

}  // namespace ndg::core

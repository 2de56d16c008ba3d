#include "graph/compiler/passes/rotary.h"

#include "graph/compiler/passes/passes.h"
#include "ops/axes.h"

namespace ndg::core {
namespace {

constexpr int64_t kFeatureAxis = 3;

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

// The pairs get an axis of their own, so that swapping them is a view: x cos + swapped (-1, 1) sin.
void write_as_one_loop(Rewriter& graph, const Node& node, const Rotation& rotation,
                       std::map<ValueId, ValueId>& dense_tables) {
  const Type whole = graph.type(rotation.x);
  const int64_t pair_axis = rotation.interleaves ? kFeatureAxis + 1 : kFeatureAxis;
  const auto reshaped = [&](ValueId x, const Dims& shape) {
    return graph.add_before(node, ops::reshape, {x}, {{"shape", shape}}, {whole.dtype, shape});
  };
  const auto in_pairs = [&](ValueId x, int64_t members) {
    Dims shape = graph.type(x).shape;
    shape[kFeatureAxis] = whole.size(kFeatureAxis) / 2;
    shape.insert(shape.begin() + pair_axis, members);
    return reshaped(x, shape);
  };
  // transformers computes its tables transposed. All the layers share one copy in C order.
  const auto table = [&](ValueId given) {
    const auto [dense, is_new] = dense_tables.try_emplace(given);
    if (is_new) dense->second = graph.add_before(node, ops::contiguous, {given});
    return in_pairs(dense->second, rotation.shares_tables ? 1 : 2);
  };
  const auto times = [&](ValueId a, ValueId b) { return graph.add_before(node, ops::multiply, {a, b}); };
  const ValueId x = in_pairs(rotation.x, 2);
  const ValueId swapped =
      graph.add_before(node, ops::narrow, {x}, {{"axis", pair_axis}, {"start", 1}, {"count", 2}, {"step", -1}});
  const ValueId cosines = table(rotation.cosines);
  const ValueId sines = table(rotation.sines);
  const ValueId signs =
      graph.add_constant(array_of_scalars({-1, 1}, whole.dtype, rotation.interleaves ? Shape{2} : Shape{2, 1}));
  const ValueId sum = graph.add_before(node, ops::add, {times(x, cosines), times(times(swapped, signs), sines)});
  graph.replace(node, ops::reshape, {sum}, {{"shape", whole.shape}});
}

}  // namespace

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

void fuse_rotary_embeddings(Graph& graph, const PassContext& context) {
  std::map<ValueId, ValueId> dense_tables;
  Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
    if (!node.is(ops::add) && !node.is(ops::reshape)) return;
    const std::optional<Rotation> rotation = rotation_of(rewriter, node.outputs[0]);
    if (rotation && is_floating(rewriter.type(rotation->x).dtype))
      write_as_one_loop(rewriter, node, *rotation, dense_tables);
  });
}

}  // namespace ndg::core

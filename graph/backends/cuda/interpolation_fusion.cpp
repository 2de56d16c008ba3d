// Interpolation along two neighbouring axes, as one pass with no array between them.
#include "graph/compiler/passes/passes.h"
#include "ops/core/fused.h"

namespace ndg::core {

void match_resampling(Rewriter& graph, const Node& node) {
  constexpr int64_t kMaxTaps = 16;
  const Node* first = is_op(node, "weighted_take") ? graph.producer(node.inputs[0], "weighted_take") : nullptr;
  if (first == nullptr || graph.readers(node.inputs[0]) != 1) return;
  const Type result = graph.type(node.outputs[0]);
  const auto axis_of = [&](const Node* each) { return checked_axis(each->attributes.integer("axis"), result.rank()); };
  const auto [slow, fast] = axis_of(first) < axis_of(&node) ? std::pair(first, &node) : std::pair(&node, first);
  const auto suits = [&](const Node* each) {
    return graph.type(each->inputs[1]).dtype == DType::Int64 && graph.type(each->inputs[2]).dtype == result.dtype;
  };
  const Dim taps = graph.type(slow->inputs[1]).size(1) * graph.type(fast->inputs[1]).size(1);
  if (axis_of(slow) + 1 != axis_of(fast) || is_half(result.dtype) || !suits(slow) || !suits(fast) || taps < 1 ||
      taps > kMaxTaps || product(result.shape) == 0) {
    return;
  }
  graph.replace(node, layers::resampling(),
                {first->inputs[0], slow->inputs[1], slow->inputs[2], fast->inputs[1], fast->inputs[2]},
                {{"axis", axis_of(slow)}});
}

}  // namespace ndg::core

// A bilinear or bicubic resize is an interpolation along each of two neighbouring axes. Fused, it needs no array
// between them.
#include "graph/compiler/passes/passes.h"

namespace ndg::core {
namespace {

void match_interpolation(Rewriter& graph, const Node& node) {
  const Node* first = node.is(ops::weighted_take) ? graph.producer(node.inputs[0], ops::weighted_take) : nullptr;
  if (first == nullptr || graph.readers(node.inputs[0]) != 1) return;
  const int64_t rank = graph.type(node.outputs[0]).rank();
  const auto axis_of = [&](const Node* each) { return checked_axis(each->attributes.integer("axis"), rank); };
  const auto [slow, fast] = axis_of(first) < axis_of(&node) ? std::pair(first, &node) : std::pair(&node, first);
  const ValueIds inputs = {first->inputs[0], slow->inputs[1], slow->inputs[2], fast->inputs[1], fast->inputs[2]};
  const NamedAttributes attributes = {{"axis", axis_of(slow)}};
  if (axis_of(slow) + 1 == axis_of(fast) && graph.supports(ops::fused_interpolation, graph.types(inputs), attributes))
    graph.replace(node, ops::fused_interpolation, inputs, attributes);
}

}  // namespace

void fuse_interpolations(Graph& graph, const PassContext& context) {
  Rewriter(graph, context).apply(match_interpolation);
}

}  // namespace ndg::core

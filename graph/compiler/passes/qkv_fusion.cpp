// Dense layers that read one value, as attention's three projections do, become one wider layer and views of its
// result.
#include <ranges>

#include "graph/compiler/passes/passes.h"
#include "ops/core/fused.h"

namespace ndg::core {
namespace {

bool is_plain(const Rewriter& graph, const Node& node) {
  if (node.kind != Node::Kind::Op || node.op != &layers::dense()) return false;
  const NDArray* weights = graph.constant(node.inputs[layers::Weights]);
  const ValueId bias = node.inputs[layers::Bias];
  return weights != nullptr && weights->rank() == 2 && (bias == kAbsent || graph.constant(bias) != nullptr) &&
         node.inputs[layers::Residual] == kAbsent && node.attributes.integer("activation") == 0 &&
         node.attributes.integers("order") == all_axes(graph.type(node.outputs[0]).rank());
}

void merge(Rewriter& graph, const std::vector<const Node*>& siblings) {
  const Node& first = *siblings.front();
  const auto width_of = [&](const Node* node) { return graph.type(node->outputs[0]).size(-1); };
  ValueIds weights;
  ValueIds biases;
  for (const Node* node : siblings) {
    const ValueId bias = node->inputs[layers::Bias];
    weights.push_back(node->inputs[layers::Weights]);
    biases.push_back(bias != kAbsent ? bias
                                     : graph.add_before(first, "fill", {}, {{"shape", width_of(node)}, {"value", 0}}));
  }
  const ValueId x = first.inputs[layers::X];
  const ValueId joined_weights = graph.add_before(first, "concat", weights, {{"axis", 1}});
  const ValueId joined_biases = graph.add_before(first, "concat", biases, {{"axis", 0}});
  Type whole = graph.type(x);
  whole.shape.back() = graph.type(joined_weights).size(1);
  const ValueId result =
      graph.add_before(first, layers::dense(), {x, joined_weights, joined_biases, kAbsent, kAbsent, kAbsent},
                       {{"order", all_axes(whole.rank())}}, whole);
  Dim start = 0;
  for (const Node* node : siblings) {
    const ValueId part =
        graph.add_before(*node, "narrow", {result}, {{"axis", -1}, {"start", start}, {"count", width_of(node)}});
    start = start + width_of(node);
    graph.replace(*node, "reshape", {part}, {{"shape", graph.type(node->outputs[0]).shape}});
  }
}

}  // namespace

void merge_sibling_layers(Graph& graph, Rewriter& rewriter) {
  std::map<ValueId, std::vector<const Node*>> by_input;
  for (const Node& node : graph.nodes) {
    if (is_plain(rewriter, node)) by_input[node.inputs[layers::X]].push_back(&node);
  }
  for (const std::vector<const Node*>& siblings : by_input | std::views::values) {
    if (siblings.size() > 1) merge(rewriter, siblings);
  }
  rewriter.finish();
}

}  // namespace ndg::core

// QKV fusion: the matmuls that read one value become one wider matmul, and views of its result.
#include <map>
#include <ranges>

#include "graph/compiler/passes/passes.h"
#include "ops/core/fused/fused.h"

namespace ndg::core {
namespace {

bool is_plain(const Rewriter& graph, const Node& node) {
  if (!node.is(ops::fused_matmul) || node.inputs.size() < fused::InputCount) return false;
  const NDArray* weights = graph.constant(node.inputs[fused::Weights]);
  const ValueId bias = node.inputs[fused::Bias];
  return weights != nullptr && weights->rank() == 2 && (bias == kAbsent || graph.constant(bias) != nullptr) &&
         node.inputs[fused::Residual] == kAbsent && node.inputs[fused::Scale] == kAbsent &&
         node.inputs[fused::Shift] == kAbsent && fused::activation_of(node.attributes).is_none() &&
         node.attributes.integers("order") == all_axes(graph.type(node.outputs[0]).rank());
}

void merge(Rewriter& graph, const std::vector<const Node*>& siblings) {
  const Node& first = *siblings.front();
  const auto width_of = [&](const Node* node) { return graph.type(node->outputs[0]).size(-1); };
  const DType dtype = graph.type(first.outputs[0]).dtype;
  ValueIds weights;
  ValueIds biases;
  for (const Node* node : siblings) {
    const ValueId bias = node->inputs[fused::Bias];
    weights.push_back(node->inputs[fused::Weights]);
    biases.push_back(bias != kAbsent ? bias
                                     : graph.add_before(first, ops::fill, {},
                                                        {{"shape", width_of(node)}, {"value", 0}, {"dtype", dtype}}));
  }
  const ValueId x = first.inputs[fused::X];
  const ValueId joined_weights = graph.add_before(first, ops::concat, weights, {{"axis", 1}});
  const ValueId joined_biases = graph.add_before(first, ops::concat, biases, {{"axis", 0}});
  Type whole = graph.type(x);
  whole.shape.back() = graph.type(joined_weights).size(1);
  const ValueId result =
      graph.add_before(first, ops::fused_matmul, {x, joined_weights, joined_biases, kAbsent, kAbsent, kAbsent},
                       fused::epilogue_attributes({}, whole.shape, all_axes(whole.rank())), whole);
  Dim start = 0;
  for (const Node* node : siblings) {
    const ValueId part =
        graph.add_before(*node, ops::narrow, {result}, {{"axis", -1}, {"start", start}, {"count", width_of(node)}});
    start = start + width_of(node);
    graph.replace(*node, ops::reshape, {part}, {{"shape", graph.type(node->outputs[0]).shape}});
  }
}

}  // namespace

void fuse_qkv_projections(Graph& graph, const PassContext& context) {
  Rewriter rewriter(graph, context);
  std::map<ValueId, std::vector<const Node*>> by_input;
  for (const Node& node : graph.nodes) {
    if (is_plain(rewriter, node)) by_input[node.inputs[fused::X]].push_back(&node);
  }
  for (const std::vector<const Node*>& siblings : by_input | std::views::values) {
    if (siblings.size() > 1) merge(rewriter, siblings);
  }
  rewriter.finish();
}

}  // namespace ndg::core

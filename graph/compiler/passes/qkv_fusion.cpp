// QKV fusion: the matmuls that read one value become one wider matmul, and views of its result.
#include <fmt/ranges.h>

#include <map>
#include <ranges>

#include "graph/compiler/passes/passes.h"
#include "ops/core/fused/fused.h"
#include "ops/core/fused/integer.h"

namespace ndg::core {
namespace {

using helpers::IntegerStep;
using Siblings = std::vector<const Node*>;

bool is_plain(const Rewriter& graph, const Node& node) {
  if (!node.is(ops::fused_matmul) || node.inputs.size() < fused::InputCount) return false;
  const NDArray* weights = graph.constant(node.inputs[fused::Weights]);
  const ValueId bias = node.inputs[fused::Bias];
  return weights != nullptr && weights->rank() == 2 && (bias == kAbsent || graph.constant(bias) != nullptr) &&
         node.inputs[fused::Residual] == kAbsent && node.inputs[fused::Scale] == kAbsent &&
         node.inputs[fused::Shift] == kAbsent && fused::activation_of(node.attributes).is_none() &&
         node.attributes.integers("order") == all_axes(graph.type(node.outputs[0]).rank());
}

// Tells whether a node is an integer matmul of constants, which only scales and shifts its columns.
bool is_plain_integer(const Rewriter& graph, const Node& node) {
  if (!node.is(ops::fused_integer_matmul) || node.attributes.flag("transpose_b")) return false;
  const auto is_fixed = [&](ValueId id) { return id == kAbsent || graph.constant(id) != nullptr; };
  const auto is_affine = [](int64_t kind) { return static_cast<IntegerStep::Kind>(kind) <= IntegerStep::Kind::Add; };
  return std::ranges::all_of(node.inputs | std::views::drop(1), is_fixed) &&
         graph.type(node.inputs[fused_integer::Weights]).rank() == 2 &&
         std::ranges::all_of(node.attributes.integers("steps"), is_affine);
}

// Matmuls can be merged if this is the same for them.
std::string integer_form(const Rewriter& graph, const Node& node) {
  const ValueId zero_point = node.inputs[fused_integer::XZeroPoint];
  return fmt::format("{} {} {}", node.attributes.integers("steps"),
                     graph.type(node.inputs[fused_integer::Weights]).dtype,
                     zero_point != kAbsent ? graph.number(zero_point).value() : 0);
}

Dim width_of(const Rewriter& graph, const Node* node) { return graph.type(node->outputs[0]).size(-1); }

// Joins the siblings' values for each column, at one of their inputs. An absent input stands for zeros.
ValueId joined_vectors(Rewriter& graph, const Siblings& siblings, size_t input, DType dtype) {
  const Node& first = *siblings.front();
  ValueIds parts;
  for (const Node* node : siblings) {
    const ValueId own = node->inputs[input];
    const Dim width = width_of(graph, node);
    parts.push_back(own != kAbsent
                        ? graph.add_before(first, ops::broadcast_to, {own}, {{"shape", width}})
                        : graph.add_before(first, ops::fill, {}, {{"shape", width}, {"value", 0}, {"dtype", dtype}}));
  }
  return graph.add_before(first, ops::concat, parts, {{"axis", 0}});
}

void merge(Rewriter& graph, const Siblings& siblings) {
  const Node& first = *siblings.front();
  ValueIds weights;
  for (const Node* node : siblings) weights.push_back(node->inputs[fused::Weights]);
  ValueIds inputs = first.inputs;
  inputs[fused::Weights] = graph.add_before(first, ops::concat, weights, {{"axis", 1}});
  const auto join = [&](size_t input, DType dtype) { inputs[input] = joined_vectors(graph, siblings, input, dtype); };
  Type whole{graph.type(first.outputs[0]).dtype, graph.type(inputs[fused::X]).shape};
  whole.shape.back() = graph.type(inputs[fused::Weights]).size(1);
  if (first.is(ops::fused_matmul)) {
    join(fused::Bias, whole.dtype);
  } else {
    join(fused_integer::WeightsZeroPoint, graph.type(weights.front()).dtype);
    for (size_t i = fused_integer::Bias; i < inputs.size(); ++i) join(i, graph.type(inputs[i]).dtype);
  }
  NamedAttributes attributes = named_attributes(first);
  for (auto& [name, value] : attributes) {
    if (name == "shape") value = whole.shape;
    if (name == "order") value = all_axes(whole.rank());
  }
  const ValueId result = graph.add_before(first, first.op->handle.value(), inputs, attributes, whole);
  Dim start = 0;
  for (const Node* node : siblings) {
    const Dim width = width_of(graph, node);
    const ValueId part =
        graph.add_before(*node, ops::narrow, {result}, {{"axis", -1}, {"start", start}, {"count", width}});
    start = start + width;
    graph.replace(*node, ops::reshape, {part}, {{"shape", graph.type(node->outputs[0]).shape}});
  }
}

}  // namespace

void fuse_qkv_projections(Graph& graph, const PassContext& context) {
  Rewriter rewriter(graph, context);
  std::map<std::pair<ValueId, std::string>, Siblings> by_input;
  for (const Node& node : graph.nodes) {
    if (is_plain(rewriter, node)) by_input[{node.inputs[fused::X], ""}].push_back(&node);
    if (is_plain_integer(rewriter, node))
      by_input[{node.inputs[fused::X], integer_form(rewriter, node)}].push_back(&node);
  }
  for (const Siblings& siblings : by_input | std::views::values) {
    if (siblings.size() > 1) merge(rewriter, siblings);
  }
  rewriter.finish();
}

}  // namespace ndg::core

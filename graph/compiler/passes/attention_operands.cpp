// This pass lets fused attention read its operands as they were before the graph copied them to a larger form.
#include "graph/compiler/passes/attention.h"
#include "graph/compiler/passes/passes.h"
#include "ops/core/fused/attention.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core {
namespace {

bool is_attention(const Node& node) { return node.is(ops::fused_attention) || node.is(ops::fused_attention_gradient); }

ValueIds all_inputs(const Node& node) {
  ValueIds inputs = node.inputs;
  inputs.resize(std::max<size_t>(inputs.size(), fused::AttentionInputCount), kAbsent);
  return inputs;
}

void replace_if_supported(Rewriter& graph, const Node& node, const ValueIds& inputs,
                          const NamedAttributes& attributes) {
  const ops::Handle op = node.op->handle.value();
  if (graph.supports(op, graph.types(inputs), attributes)) graph.replace(node, op, inputs, attributes);
}

// These are matrices from before a view repeated each of them `group` times in a row.
struct Repeated {
  ValueId source;
  Dim group;
  bool is_transposed;
};

std::optional<Repeated> repetition_in(const Rewriter& graph, ValueId value) {
  bool is_transposed = false;
  for (const Node* view = graph.producer(value); view != nullptr && view->is_view();
       view = graph.producer(view->inputs[0])) {
    const Type to = graph.type(view->outputs[0]);
    const Type from = graph.type(view->inputs[0]);
    if (from.rank() < 2) break;
    if (view->is(ops::permute) && permutation_of(view->attributes, to.rank()) == last_two_swapped(to.rank())) {
      is_transposed = !is_transposed;
    } else if (view->is(ops::broadcast_to) && matrix_of(from) == matrix_of(to) &&
               is_repeated_in_runs(batch_of(from), batch_of(to))) {
      if (batch_of(from) != batch_of(to))
        return Repeated{view->inputs[0], product(batch_of(to)) / product(batch_of(from)), is_transposed};
    } else if (!view->is(ops::reshape) || matrix_of(from) != matrix_of(to)) {
      break;
    }
  }
  return std::nullopt;
}

void read_grouped_heads(Rewriter& graph, const Node& node) {
  ValueIds inputs = all_inputs(node);
  Dims batch = batch_of(graph.type(node.outputs[0]));
  const auto repetition_of = [&](size_t input) {
    return batch_of(graph.type(inputs[input])) == batch ? repetition_in(graph, inputs[input]) : std::nullopt;
  };
  const std::optional<Repeated> keys = repetition_of(fused::Keys);
  const std::optional<Repeated> values = repetition_of(fused::Values);
  if (batch.empty() || !keys || !values || keys->group != values->group ||
      batch.back() / keys->group * keys->group != batch.back())
    return;
  batch.back() = batch.back() / keys->group;
  for (const auto& [input, repeated] : {std::pair(fused::Keys, *keys), std::pair(fused::Values, *values)}) {
    Type type = graph.type(repeated.source);
    type.shape = joined(batch, matrix_of(type));
    inputs[input] = graph.add_before(node, ops::reshape, {repeated.source}, {{"shape", type.shape}}, type);
    if (repeated.is_transposed)
      inputs[input] = graph.add_before(node, ops::permute, {inputs[input]}, {{"axes", last_two_swapped(type.rank())}});
  }
  NamedAttributes attributes = named_attributes(node);
  std::ranges::find(attributes, "group", &NamedAttributes::value_type::first)->second = keys->group;
  replace_if_supported(graph, node, inputs, attributes);
}

// T5 adds relative positions, which differ among the heads, to a mask, which differs among the examples. Their sum is
// as large as the scores.
void read_terms_apart(Rewriter& graph, const Node& node) {
  ValueIds inputs = all_inputs(node);
  const Node* sum = inputs[fused::ScoreBias] != kAbsent ? graph.producer(inputs[fused::ScoreBias], ops::add) : nullptr;
  if (sum == nullptr || inputs[fused::Kept] != kAbsent) return;
  const auto is_shared_by_heads = [&](ValueId term) {
    return graph.type(term).rank() < 3 || graph.type(term).size(-3).is(1);
  };
  for (size_t side = 0; side < 2; ++side) {
    if (!is_shared_by_heads(sum->inputs[side]) || is_shared_by_heads(sum->inputs[1 - side])) continue;
    inputs[fused::ScoreBias] = sum->inputs[side];
    inputs[fused::ScoreOffsets] = sum->inputs[1 - side];
    return replace_if_supported(graph, node, inputs, named_attributes(node));
  }
}

}  // namespace

void simplify_attention_operands(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.nodes, is_attention)) return;
  for (const auto simplify : {read_grouped_heads, read_terms_apart}) {
    Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
      if (is_attention(node)) simplify(rewriter, node);
    });
  }
}

}  // namespace ndg::core

// A view between two loops keeps them from being one.
#include <numeric>

#include "graph/compiler/passes/passes.h"

namespace ndg::core {

void hoist_reshapes(Graph& graph, const PassContext& context) {
  Rewriter(graph, context).apply([](Rewriter& rewriter, const Node& node) {
    const Node* reshape =
        node.is(ops::layer_norm) || node.is(ops::rms_norm) ? rewriter.producer(node.inputs[0], ops::reshape) : nullptr;
    const Node* sum = reshape != nullptr ? rewriter.producer(reshape->inputs[0], ops::add) : nullptr;
    if (sum == nullptr || rewriter.readers(sum->outputs[0]) != 1) return;
    const Type before = rewriter.type(sum->outputs[0]);
    const Type after = rewriter.type(reshape->outputs[0]);
    ValueIds terms = sum->inputs;
    const auto is_whole = [&](ValueId id) {
      return rewriter.type(id).dtype == before.dtype && rewriter.type(id).shape == before.shape;
    };
    if (!std::ranges::all_of(terms, is_whole)) return;
    for (ValueId& term : terms)
      term = rewriter.add_before(*reshape, ops::reshape, {term}, {{"shape", after.shape}}, after);
    rewriter.replace(*reshape, ops::add, terms);
  });
}

void hoist_views(Graph& graph, const PassContext& /*context*/) {
  std::vector<ValueId> source(graph.values.size());
  std::iota(source.begin(), source.end(), 0);
  const auto rename = [&](ValueIds& ids) {
    for (ValueId& id : ids) id = id != kAbsent ? source[id] : id;
  };
  // A view takes the position of its input, and so comes right after that is made.
  std::vector<size_t> position_of(graph.values.size());
  std::vector<std::pair<size_t, Node>> ordered;
  for (Node& node : std::exchange(graph.nodes, {})) {
    rename(node.inputs);
    for (Region& region : node.regions) rename(region.captures);
    if (keeps_shape(graph, node) && std::ranges::count(graph.outputs, node.outputs[0]) == 0) {
      source[node.outputs[0]] = node.inputs[0];
      continue;
    }
    const size_t position =
        node.is_view() && node.inputs.size() == 1 ? position_of[node.inputs[0]] : ordered.size() + 1;
    for (const ValueId output : node.outputs) position_of[output] = position;
    ordered.emplace_back(position, std::move(node));
  }
  std::ranges::stable_sort(ordered, {}, [](const auto& each) { return each.first; });
  for (auto& [position, node] : ordered) graph.nodes.push_back(std::move(node));
}

}  // namespace ndg::core

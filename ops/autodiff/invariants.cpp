#include "ops/autodiff/invariants.h"

#include <numeric>

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

ValueId remove_at(ValueIds& ids, size_t position) {
  const ValueId removed = ids[position];
  ids.erase(ids.begin() + static_cast<ptrdiff_t>(position));
  return removed;
}

}  // namespace

ValueIds sources_of(const Graph& graph) {
  ValueIds sources(graph.values.size());
  std::iota(sources.begin(), sources.end(), 0);
  for (const Node& node : graph.nodes) {
    const bool passes_on = node.kind == Node::Kind::Op && node.op->traits.is_identity;
    if (passes_on && !node.inputs.empty() && node.inputs[0] != kAbsent && !node.outputs.empty())
      sources[node.outputs[0]] = sources[node.inputs[0]];
  }
  return sources;
}

std::vector<size_t> invariants_of(const Node& loop) {
  const Graph& body = *loop.regions.front().graph;
  const ValueIds sources = sources_of(body);
  std::vector<size_t> positions;
  for (size_t position = loop.carried; position-- > 0;) {
    if (sources[body.outputs[position]] == body.inputs[position]) positions.push_back(position);
  }
  return positions;
}

void capture_invariant(Node& loop, size_t position) {
  const ValueId value = remove_at(loop.inputs, position);
  if (position < loop.outputs.size()) remove_at(loop.outputs, position);
  --loop.carried;
  for (Region& region : loop.regions) {
    auto graph = std::make_shared<Graph>(*region.graph);
    graph->inputs.push_back(remove_at(graph->inputs, position));
    if (&region == &loop.regions.front()) remove_at(graph->outputs, position);
    region.captures.push_back(value);
    region.graph = std::move(graph);
  }
}

}  // namespace ndg::core

#include "graph/training/separate_draws.h"

#include <map>

#include "ir/retrace.h"
#include "ops/compose.h"

namespace ndg::core {
namespace {

// Integers would not survive being joined with floating values.
ValueIds find_draws(const Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const ValueId input : graph.inputs) varies[input] = true;
  ValueIds draws;
  for (const Node& node : graph.nodes) {
    const bool follows =
        node.kind != Node::Kind::Op || std::ranges::any_of(node.uses(), [&](ValueId used) { return varies[used]; });
    for (const ValueId output : node.outputs) varies[output] = follows;
    if (!follows && node.is_random() && node.outputs.size() == 1 && !is_integer(*graph.values[node.outputs[0]].dtype))
      draws.push_back(node.outputs[0]);
  }
  return draws;
}

void make_inputs(Graph& graph, const ValueIds& draws) {
  for (const ValueId draw : draws) graph.values[graph.inputs.emplace_back(draw)].role = ValueInfo::Role::Input;
  std::erase_if(graph.nodes, [&](const Node& node) {
    return !node.outputs.empty() && graph.values[node.outputs[0]].role == ValueInfo::Role::Input;
  });
}

// Adds the nodes that make a region's draws to the graph around it, and has the region capture the results.
void move_draws_out(Graph& outer, Region& region, Graph body) {
  const ValueIds draws = find_draws(body);
  std::map<ValueId, ValueId> moved = {{kAbsent, kAbsent}};
  const auto move = [&](ValueId& id) {
    if (!moved.contains(id)) moved[id] = outer.add_value(body.values[id]);
    id = moved[id];
  };
  for (const Node* own : body.nodes_leading_to(draws)) {
    Node& node = outer.nodes.emplace_back(*own);
    std::ranges::for_each(node.inputs, move);
    std::ranges::for_each(node.outputs, move);
  }
  for (const ValueId draw : draws) region.captures.push_back(moved[draw]);
  make_inputs(body, draws);
  region.graph = std::make_shared<Graph>(std::move(body));
}

// The draws of both sides of a branch are made before it.
Graph with_draws_outside_branches(Graph graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.kind == Node::Kind::If && node.is_random()) {
      for (Region& region : node.regions) move_draws_out(graph, region, with_draws_outside_branches(*region.graph));
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace

Var make_draws(Builder& builder, Graph graph, const Vars& inputs) {
  graph = with_draws_outside_branches(std::move(graph));
  Vars draws = retrace(builder, graph, inputs, find_draws(graph));
  for (Var& draw : draws) draw = flat(draw);
  return draws.empty() ? full(builder, {DType::Bool, {0}}, 0) : draws.size() == 1 ? draws[0] : concat(draws, 0);
}

Vars run_with_draws(Builder& builder, Graph graph, Vars inputs, const Var& draws) {
  if (!draws) return retrace(builder, graph, inputs, graph.outputs);
  graph = with_draws_outside_branches(std::move(graph));
  const ValueIds drawn = find_draws(graph);
  const Var all = invoke("stop_gradient", {draws});
  Dim start = 0;
  for (const ValueId id : drawn) {
    const Type type = graph.values[id].type();
    const Dim count = product(type.shape);
    inputs.push_back(cast(reshape(narrow(all, 0, std::exchange(start, start + count), count), type.shape), type.dtype));
  }
  make_inputs(graph, drawn);
  return retrace(builder, graph, inputs, graph.outputs);
}

}  // namespace ndg::core

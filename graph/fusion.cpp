#include "graph/fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

constexpr size_t kMostNodesInGroup = 64;
constexpr int kUnread = -1;
constexpr int kReadOutsideOneGroup = -2;

struct Group {
  Dims shape;
  std::vector<size_t> nodes;  // Last first.
};

template <typename ShapeOf>
Call call_of(const Graph& graph, const Node& node, Attributes attributes, const ShapeOf& shape_of) {
  InputTypes types;
  for (ValueId input : node.inputs) {
    types.emplace_back();
    if (input != kAbsent)
      types.back() = Type{graph.values[input].dtype.value(), shape_of(graph.values[input].shape.value())};
  }
  return {*node.op, std::move(types), std::move(attributes)};
}

std::optional<Loop> fusable_loop(const Graph& graph, const Node& node) {
  const auto is_typed = [&](ValueId id) { return graph.values[id].is_typed(); };
  if (node.kind != Node::Kind::Op || !node.op->is_expression() || node.op->behaviour != Behaviour::Pure ||
      !node.attribute_inputs.empty() || !std::ranges::all_of(node.uses(), is_typed)) {
    return std::nullopt;
  }
  return trace_expression(call_of(graph, node, node.attributes, std::identity()));
}

std::vector<Group> find_groups(const Graph& graph) {
  std::vector<Group> groups;
  std::vector<int> reader(graph.values.size(), kUnread);
  for (ValueId output : graph.outputs) reader[output] = kReadOutsideOneGroup;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    int group = kReadOutsideOneGroup;
    if (const std::optional<Loop> loop = fusable_loop(graph, node)) {
      group = node.outputs.size() == 1 ? reader[node.outputs[0]] : kUnread;
      // Inside a formula, a fill would be a constant, and a reduction's reader would lose the axes that it spans.
      const bool joins = group >= 0 && !node.inputs.empty() && !loop->program.uses(Domain::Reduction) &&
                         !loop->program.uses(Primitive::Position) && groups[group].nodes.size() < kMostNodesInGroup &&
                         groups[group].shape == loop->shape;
      if (!joins) {
        group = static_cast<int>(groups.size());
        groups.push_back({loop->shape, {}});
      }
      groups[group].nodes.push_back(index);
    }
    for (ValueId used : node.uses())
      reader[used] = reader[used] == kUnread || reader[used] == group ? group : kReadOutsideOneGroup;
  }
  return groups;
}

Node fused_node(const Graph& graph, const Group& group) {
  const Node& last = graph.nodes[group.nodes.front()];
  auto region = std::make_shared<Graph>();
  ValueIds captures;
  std::unordered_map<ValueId, ValueId> inner = {{kAbsent, kAbsent}};
  const auto add = [&](ValueId outer, ValueInfo::Role role) {
    return inner[outer] = region->add_value(
               {.role = role, .dtype = graph.values[outer].dtype, .shape = graph.values[outer].shape});
  };
  for (const size_t index : std::views::reverse(group.nodes)) {
    Node& node = region->nodes.emplace_back(graph.nodes[index]);
    for (ValueId& input : node.inputs) {
      if (!inner.contains(input)) {
        captures.push_back(input);
        region->inputs.push_back(add(input, ValueInfo::Role::Input));
      }
      input = inner[input];
    }
    for (ValueId& output : node.outputs) output = add(output, ValueInfo::Role::Computed);
  }
  region->outputs = region->nodes.back().outputs;
  return {.kind = Node::Kind::Fused,
          .name = last.name,
          .outputs = last.outputs,
          .regions = {{std::move(region), captures}},
          .source_op = last.source_op};
}

}  // namespace

Graph fuse_expressions(Graph graph) {
  std::vector<bool> is_absorbed(graph.nodes.size());
  for (const Group& group : find_groups(graph)) {
    if (group.nodes.size() == 1) continue;
    graph.nodes[group.nodes.front()] = fused_node(graph, group);
    for (size_t i = 1; i < group.nodes.size(); ++i) is_absorbed[group.nodes[i]] = true;
  }
  std::vector<Node> kept;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (is_absorbed[index]) continue;
    Node& node = kept.emplace_back(std::move(graph.nodes[index]));
    if (node.kind == Node::Kind::Fused) continue;
    for (Region& region : node.regions) region.graph = std::make_shared<Graph>(fuse_expressions(*region.graph));
  }
  graph.nodes = std::move(kept);
  return graph;
}

Loop trace_fused(const Graph& region, SizeBinding sizes) {
  Formula formula;
  std::vector<std::optional<Expr>> computed(region.values.size());
  for (const Node& node : region.nodes) {
    const Call call =
        call_of(region, node, node.attributes.bound(sizes), [&](const Dims& shape) { return bound(shape, sizes); });
    Terms terms(formula, call, [&](size_t input) {
      const ValueId id = node.inputs[input];
      if (const std::optional<Expr>& known = computed[id]) return *known;
      return formula.input(std::ranges::find(region.inputs, id) - region.inputs.begin(), call.input(input).dtype);
    });
    const Exprs results = std::get<ExpressionBody>(node.op->body).write(terms, call);
    if (&node == &region.nodes.back()) return terms.finish(results);
    computed[node.outputs[0]] = results[0];
  }
  fail(Status::Internal, "a fused region is empty");
}

}  // namespace ndg::core

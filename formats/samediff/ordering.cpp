#include "formats/samediff/ordering.h"

#include <algorithm>
#include <set>

namespace ndg::core::samediff {
namespace {

// ONNX's sequences are values that never change, so only ND4J's lists need an order.
bool is_list_op(const Node& node) {
  return std::holds_alternative<ListBody>(node.op->body) && node.op->dialect == "nd4j";
}
bool takes_list(const Node& node) {
  return is_list_op(node) && !node.op->input_specs.empty() && node.op->input_specs[0].types == TypeSet::List &&
         !node.inputs.empty() && node.inputs[0] != kAbsent;
}
bool gives_list(const Node& node) {
  constexpr std::array kReaders = {"read_list", "size_list", "gather_list", "pick_list", "stack_list"};
  return is_list_op(node) && std::ranges::count(kReaders, node.op->name) == 0;
}

Node node_of(std::string_view op_name, const std::string& name, ValueIds inputs, ValueId output) {
  const OpDecl& op = Registry::get().at(op_name);
  return {.name = name,
          .inputs = std::move(inputs),
          .outputs = {output},
          .op = &op,
          .attributes = Attributes(op.attribute_specs)};
}

std::vector<std::vector<const Node*>> readers_of_values(const Graph& graph) {
  std::vector<std::vector<const Node*>> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId used : node.uses()) readers[used].push_back(&node);
  }
  return readers;
}

// Maps each value that is a handle or a flow to the first result of the node that made its list.
std::vector<ValueId> origins_of_lists(const Graph& graph) {
  std::vector<ValueId> origins(graph.values.size(), kAbsent);
  ValueIds pending;
  const auto mark = [&](const Node& node, ValueId origin) {
    for (const ValueId output : node.outputs) {
      if (origins[output] == kAbsent) origins[pending.emplace_back(output)] = origin;
    }
  };
  for (const Node& node : graph.nodes) {
    if (gives_list(node) && !takes_list(node)) mark(node, node.outputs[0]);
  }
  const auto readers = readers_of_values(graph);
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const Node* reader : readers[value]) {
      const bool passes_on = gives_list(*reader) || logic_of(*reader) || reader->op->name == "identity";
      if (passes_on && !reader->inputs.empty() && (reader->inputs[0] == value || logic_of(*reader) == Logic::Merge))
        mark(*reader, origins[value]);
    }
  }
  return origins;
}

// Returns the states of its list that a node comes after: the handle's, and those of its flow and of what it waits for.
ValueIds take_states(Node& node, const FramedGraph& framed, const std::vector<ValueId>& origins) {
  const ValueId handle = node.inputs[0];
  ValueIds earlier;
  for (auto [wait, end] = framed.waits.equal_range(node.outputs[0]); wait != end; ++wait)
    earlier.push_back(wait->second);
  const ValueId last = node.inputs.back();
  const bool is_beyond_inputs = !node.op->is_variadic() && node.inputs.size() > node.op->input_specs.size();
  if (is_beyond_inputs) {
    earlier.push_back(last);
    node.inputs.pop_back();
  }
  ValueIds states;
  std::ranges::copy_if(earlier, std::back_inserter(states),
                       [&](ValueId id) { return id != kAbsent && origins[id] == origins[handle]; });
  return states.empty() || origins[handle] == kAbsent ? ValueIds{handle} : states;
}

std::vector<bool> values_after_effects(const FramedGraph& framed) {
  std::vector<bool> follows(framed.graph.values.size());
  ValueIds pending;
  const auto mark = [&](ValueId value) {
    if (!follows[value]) follows[pending.emplace_back(value)] = true;
  };
  for (const Node& node : framed.graph.nodes) {
    if (node.op->behaviour == Behaviour::Effect || node.op->name == "check_numerics")
      std::ranges::for_each(node.outputs, mark);
  }
  if (pending.empty()) return follows;
  const auto readers = readers_of_values(framed.graph);
  std::multimap<ValueId, ValueId> waiters;
  for (const auto& [waiter, awaited] : framed.waits) waiters.emplace(awaited, waiter);
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const Node* reader : readers[value]) std::ranges::for_each(reader->outputs, mark);
    for (auto [waiter, end] = waiters.equal_range(value); waiter != end; ++waiter) mark(waiter->second);
  }
  return follows;
}

}  // namespace

ValueIds misdeclared_entries(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, is_list_op)) return {};
  const std::vector<ValueId> origins = origins_of_lists(graph);
  std::map<ValueId, std::set<std::optional<DType>>> written;
  for (const Node& node : graph.nodes) {
    const auto array = std::ranges::find(node.op->input_specs, "x", &InputSpec::name) - node.op->input_specs.begin();
    if (gives_list(node) && array < std::ssize(node.op->input_specs) && array < std::ssize(node.inputs) &&
        node.inputs[array] != kAbsent)
      written[origins[node.outputs[0]]].insert(graph.values[node.inputs[array]].dtype);
  }
  ValueIds wrong;
  for (const Node& node : graph.nodes) {
    if (!takes_list(node) || gives_list(node) || node.op->name == "size_list") continue;
    if (written[origins[node.inputs[0]]] != std::set{graph.values[node.outputs[0]].dtype})
      wrong.push_back(node.outputs[0]);
  }
  return wrong;
}

ValueIds thread_lists(FramedGraph& framed) {
  Graph& graph = framed.graph;
  if (std::ranges::none_of(graph.nodes, is_list_op)) return {};
  const std::vector<ValueId> origins = origins_of_lists(graph);
  ValueIds lists;
  for (ValueId id = 0; id < std::ssize(origins); ++id) {
    if (origins[id] != kAbsent) graph.values[lists.emplace_back(id)].dtype.reset();
  }
  std::vector<Node> added;
  for (Node& node : graph.nodes) {
    if (node.op->name == "identity" && origins[node.outputs[0]] != kAbsent)
      node = node_of("clone_list", node.name, node.inputs, node.outputs[0]);
    if (!is_list_op(node)) continue;
    for (; gives_list(node) && node.outputs.size() > 1; node.outputs.pop_back())
      added.push_back(node_of("clone_list", node.name, {node.outputs[0]}, node.outputs.back()));
    if (!takes_list(node) || node.op->is_variadic()) continue;
    const ValueIds states = take_states(node, framed, origins);
    node.inputs[0] = states.size() == 1 ? states[0] : graph.add_value({});
    if (states.size() > 1) added.push_back(node_of("clone_list", node.name, states, node.inputs[0]));
  }
  graph.nodes.insert(graph.nodes.end(), added.begin(), added.end());
  return lists;
}

void keep_awaited_effects(FramedGraph& framed) {
  Graph& graph = framed.graph;
  const std::vector<bool> follows = values_after_effects(framed);
  std::map<ValueId, std::set<ValueId>> awaited;
  for (const auto& [waiter, value] : framed.waits) {
    if (follows[value]) awaited[waiter].insert(value);
  }
  if (awaited.empty()) return;
  std::vector<Node> added;
  const auto delay = [&](ValueId source, ValueId waiter, ValueId result) {
    ValueIds inputs(awaited.at(waiter).begin(), awaited.at(waiter).end());
    inputs.insert(inputs.begin(), source);
    return added.emplace_back(node_of("after", graph.values[waiter].name, inputs, result)).outputs[0];
  };
  const auto delay_if_given = [&](ValueId& input) {
    if (awaited.contains(input) && graph.values[input].role != ValueInfo::Role::Computed)
      input = delay(input, input, graph.add_value({}));
  };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, delay_if_given);
    for (AttributeInput& each : node.attribute_inputs) delay_if_given(each.input);
    const ValueId waiter = node.outputs[0];
    // The nodes around a loop must read each other directly, and a list is not copied.
    if (!awaited.contains(waiter) || logic_of(node).value_or(Logic::Enter) != Logic::Enter || is_list_op(node))
      continue;
    if (!node.inputs.empty() && node.inputs[0] != kAbsent) {
      node.inputs[0] = delay(node.inputs[0], waiter, graph.add_value({}));
    } else {
      delay(node.outputs[0] = graph.add_value({}), waiter, waiter);
    }
  }
  graph.nodes.insert(graph.nodes.end(), added.begin(), added.end());
}

}  // namespace ndg::core::samediff

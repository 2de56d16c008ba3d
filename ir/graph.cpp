#include "ir/graph.h"

#include <queue>
#include <ranges>

#include "ir/op_decl.h"

namespace ndg::core {

void Node::bind(Binding binding, const ValueIds& given) {
  attributes = std::move(binding.attributes);
  for (const int operand : binding.operands) inputs.push_back(operand == kAbsent ? kAbsent : given[operand]);
  for (const auto& [attribute, input] : binding.attribute_inputs) {
    if (given[input] != kAbsent) attribute_inputs.push_back({attribute, given[input]});
  }
}

bool Node::is(ops::Handle handle) const { return kind == Kind::Op && op->handle == handle; }

bool Node::is_view() const { return kind == Kind::Op && op->behaviour == Behaviour::View; }

bool Node::is_random() const {
  const auto draws = [](const Region& region) { return std::ranges::any_of(region.graph->nodes, &Node::is_random); };
  return (op != nullptr && op->behaviour == Behaviour::Random) || std::ranges::any_of(regions, draws);
}

ValueIds Node::uses() const {
  ValueIds used;
  std::ranges::copy_if(inputs, std::back_inserter(used), [](ValueId input) { return input != kAbsent; });
  for (const AttributeInput& each : attribute_inputs) used.push_back(each.input);
  for (const Region& region : regions) used.insert(used.end(), region.captures.begin(), region.captures.end());
  return used;
}

std::string_view Node::op_name() const {
  constexpr std::array<std::string_view, 4> kKinds = {"", "fused expression", "if", "while"};
  return kind == Kind::Op ? op->name : kKinds.at(static_cast<size_t>(kind));
}

std::string Node::describe() const {
  return name.empty() ? std::string(op_name())
                      : fmt::format("node '{}' ({})", name, source_op.empty() ? op_name() : source_op);
}

ValueId Graph::add_value(ValueInfo info) {
  values.push_back(std::move(info));
  return static_cast<ValueId>(values.size()) - 1;
}

void Graph::sort_nodes() {
  std::vector<const Node*> writer(values.size());
  for (const Node& node : nodes) {
    for (ValueId output : node.outputs) {
      require(writer[output] == nullptr, "two nodes give the value '{}'", values[output].name);
      writer[output] = &node;
    }
  }
  std::vector<std::vector<size_t>> readers(values.size());
  std::vector<int> awaited(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (ValueId used : nodes[i].uses()) {
      if (values[used].role != ValueInfo::Role::Computed) continue;
      require(writer[used] != nullptr, "{} reads '{}', which no node gives", nodes[i].describe(), values[used].name);
      readers[used].push_back(i);
      ++awaited[i];
    }
    if (awaited[i] == 0) ready.push(i);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    sorted.push_back(std::move(nodes[ready.top()]));
    ready.pop();
    for (ValueId output : sorted.back().outputs) {
      for (size_t reader : readers[output]) {
        if (--awaited[reader] == 0) ready.push(reader);
      }
    }
  }
  if (const auto stuck = std::ranges::find_if(awaited, [](int count) { return count > 0; }); stuck != awaited.end()) {
    fail(Status::InvalidArgument, "the graph has a cycle, which {} waits on",
         nodes[stuck - awaited.begin()].describe());
  }
  nodes = std::move(sorted);
}

ValueIds Graph::unread_values() const {
  std::vector<bool> is_read(values.size());
  for (const Node& node : nodes) {
    for (ValueId used : node.uses()) is_read[used] = true;
  }
  ValueIds unread;
  for (const Node& node : nodes) {
    std::ranges::copy_if(node.outputs, std::back_inserter(unread), [&](ValueId output) { return !is_read[output]; });
  }
  return unread;
}

std::vector<const Node*> Graph::nodes_leading_to(const ValueIds& wanted) const {
  std::vector<bool> is_needed(values.size());
  for (ValueId id : wanted) {
    if (id != kAbsent) is_needed[id] = true;
  }
  std::vector<const Node*> needed;
  for (const Node& node : std::views::reverse(nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ValueId output) { return is_needed[output]; })) continue;
    needed.push_back(&node);
    for (ValueId used : node.uses()) is_needed[used] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

void Graph::prune() {
  std::vector<bool> is_read(values.size());
  for (ValueId output : outputs) is_read[output] = true;
  std::vector<Node> kept;
  for (const Node* node : nodes_leading_to(outputs)) {
    for (ValueId used : node->uses()) is_read[used] = true;
    kept.push_back(std::move(nodes[node - nodes.data()]));
  }
  nodes = std::move(kept);
  for (size_t id = 0; id < values.size(); ++id) {
    if (!is_read[id]) values[id].contents = {};
  }
}

}  // namespace ndg::core

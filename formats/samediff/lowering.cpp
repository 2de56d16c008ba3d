// This turns If and While nodes into frames. All that a region reads passes through a gate, so its nodes run only when
// it does.
#include <functional>

#include "formats/samediff/frames.h"
#include "graph/build/unique_names.h"

namespace ndg::core::samediff {
namespace {

struct Scope {
  const Scope* outer = nullptr;
  std::function<ValueId(ValueId)> gate{};  // This admits a value of the outer scope.
  std::function<ValueId()> anchor{};       // This gives a value that exists whenever the region runs.

  ValueId admit(ValueId outermost) const { return outer == nullptr ? outermost : gate(outer->admit(outermost)); }
};

struct Carried {
  ValueId now;
  ValueId next;
};

class Lowering {
 public:
  explicit Lowering(const Graph& source) : flat_{source} {
    flat_.graph.nodes.clear();
    for (const Node& node : source.nodes) add(node, {});
  }

  FramedGraph finish() && { return std::move(flat_); }

 private:
  ValueId value_like(ValueId model) {
    const ValueInfo& info = flat_.graph.values[model];
    return flat_.graph.add_value({.dtype = info.dtype});
  }

  void add_logic(Logic logic, const ValueIds& inputs, const ValueIds& outputs, const NamedAttributes& attributes = {}) {
    const OpDecl& op = op_of(logic);
    flat_.graph.nodes.push_back({.name = op.name,
                                 .inputs = inputs,
                                 .outputs = outputs,
                                 .op = &op,
                                 .attributes = Attributes(op.attribute_specs, attributes)});
  }

  ValueId pass(Logic logic, ValueId value, const NamedAttributes& attributes = {}) {
    const ValueId passed = value_like(value);
    add_logic(logic, {value}, {passed}, attributes);
    return passed;
  }

  ValueId alias_of(ValueId value) {
    const OpDecl& op = Registry::get().at("identity");
    const ValueId alias = value_like(value);
    flat_.graph.nodes.push_back({.inputs = {value}, .outputs = {alias}, .op = &op});
    return alias;
  }

  // Returns the value if the condition is false, and if it is true. ND4J cannot switch a condition on itself.
  ValueIds switched(ValueId value, ValueId condition) {
    ValueIds sides = {value_like(value), value_like(value)};
    add_logic(Logic::Switch, {value == condition ? alias_of(value) : value, condition}, sides);
    return sides;
  }

  // ND4J cuts a name that enters a loop short at a colon.
  Carried carry(ValueId initial, const NamedAttributes& frame) {
    const bool has_colon = flat_.graph.values[initial].name.find(':') != std::string::npos;
    const Carried carried{value_like(initial), value_like(initial)};
    add_logic(Logic::Merge, {pass(Logic::Enter, has_colon ? alias_of(initial) : initial, frame), carried.next},
              {carried.now});
    return carried;
  }

  ValueIds add_region(const Region& region, ValueIds arguments, const Scope& scope) {
    const Graph& graph = *region.graph;
    for (const ValueId captured : region.captures) arguments.push_back(scope.gate(captured));
    std::map<ValueId, ValueId> flat_ids = {{kAbsent, kAbsent}};
    for (size_t i = 0; i < arguments.size(); ++i) flat_ids[graph.inputs[i]] = arguments[i];
    const auto find = [&](ValueId& id) {
      if (!flat_ids.contains(id)) flat_ids[id] = scope.admit(flat_.graph.add_value(graph.values[id]));
      id = flat_ids[id];
    };
    for (const Node* own : graph.nodes_leading_to(graph.outputs)) {
      Node node = *own;
      std::ranges::for_each(node.inputs, find);
      for (AttributeInput& each : node.attribute_inputs) find(each.input);
      for (Region& inner : node.regions) std::ranges::for_each(inner.captures, find);
      const bool is_free = node.uses().empty();
      for (ValueId& output : node.outputs) {
        const ValueId id = flat_.graph.add_value(graph.values[output]);
        flat_ids[std::exchange(output, id)] = is_free && !node.is_random() ? scope.admit(id) : id;
        if (is_free && node.is_random()) flat_.waits.emplace(id, scope.anchor());
      }
      add(node, scope);
    }
    ValueIds results = graph.outputs;
    std::ranges::for_each(results, find);
    return results;
  }

  void add_branch(const Node& node, const Scope& outer) {
    const ValueId condition = node.inputs[0];
    std::map<ValueId, ValueIds> switches;
    const auto add_side = [&](bool side) {
      const auto gate = [&](ValueId value) {
        if (!switches.contains(value)) switches[value] = switched(value, condition);
        return switches[value][side ? 1 : 0];
      };
      return add_region(node.regions[side ? 0 : 1], {}, {&outer, gate, [&] { return gate(condition); }});
    };
    const ValueIds if_true = add_side(true);
    const ValueIds if_false = add_side(false);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      add_logic(Logic::Merge, {if_true[i], if_false[i]}, {node.outputs[i]});
  }

  // What a loop captures is carried around unchanged, since ND4J loses a constant Enter's value after the first step.
  void add_loop(const Node& node, const NamedAttributes& frame, const Scope& outer) {
    std::vector<Carried> carried;
    ValueIds arguments;
    for (const ValueId input : node.inputs) arguments.push_back(carried.emplace_back(carry(input, frame)).now);
    std::map<ValueId, Carried> captured;
    const auto to_condition = [&](ValueId value) {
      if (!captured.contains(value)) captured.emplace(value, carry(value, frame));
      return captured.at(value).now;
    };
    const auto anchor = [&] { return arguments.at(0); };
    const ValueId goes_on =
        pass(Logic::LoopCondition, add_region(node.regions[1], arguments, {&outer, to_condition, anchor})[0]);

    for (size_t i = 0; i < carried.size(); ++i) {
      const ValueIds sides = switched(arguments[i], goes_on);
      add_logic(Logic::Exit, {sides[0]}, {i < node.outputs.size() ? node.outputs[i] : value_like(sides[0])});
      arguments[i] = sides[1];
    }
    std::map<ValueId, ValueId> in_body;
    const auto to_body = [&](ValueId value) {
      if (!in_body.contains(value)) in_body[value] = switched(to_condition(value), goes_on)[1];
      return in_body[value];
    };
    close_loop(node, frame, carried, add_region(node.regions[0], arguments, {&outer, to_body, anchor}));
    for (const auto& [value, each] : captured) add_logic(Logic::NextIteration, {to_body(value)}, {each.next});
  }

  void add_scan(const Node& node, const NamedAttributes& frame, const Scope& outer) {
    std::vector<Carried> carried;
    ValueIds arguments;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      arguments.push_back(i < node.carried ? carried.emplace_back(carry(node.inputs[i], frame)).now
                                           : pass(Logic::EnterSlices, node.inputs[i], frame));
      if (i < node.carried)
        add_logic(Logic::Exit, {arguments[i]}, {i < node.outputs.size() ? node.outputs[i] : value_like(arguments[i])});
    }
    const auto gate = [&](ValueId value) { return pass(Logic::Enter, value, {frame[0], {"is_constant", true}}); };
    close_loop(node, frame, carried,
               add_region(node.regions[0], arguments, {&outer, gate, [&] { return arguments[0]; }}));
  }

  void close_loop(const Node& node, const NamedAttributes& frame, const std::vector<Carried>& carried,
                  const ValueIds& results) {
    for (size_t i = 0; i < carried.size(); ++i) add_logic(Logic::NextIteration, {results[i]}, {carried[i].next});
    for (size_t i = carried.size(); i < node.outputs.size(); ++i)
      add_logic(Logic::ExitStack, {results[i]}, {node.outputs[i]}, frame);
  }

  void add(const Node& node, const Scope& scope) {
    if (node.kind == Node::Kind::If) return add_branch(node, scope);
    if (node.kind != Node::Kind::While) return flat_.graph.nodes.push_back(node);
    const NamedAttributes frame = {
        {"frame", frames_.make(node.name.empty() || node.name == "main" ? "while" : node.name)}};
    node.regions.size() > 1 ? add_loop(node, frame, scope) : add_scan(node, frame, scope);
  }

  FramedGraph flat_;
  UniqueNames frames_;
};

}  // namespace

FramedGraph lower_to_frames(const Graph& graph) { return Lowering(graph).finish(); }

}  // namespace ndg::core::samediff

// From If and While to frames. All that a region reads passes through a gate, so its nodes run only when it does.
#include <functional>

#include "formats/samediff/frames.h"
#include "graph/unique_names.h"

namespace ndg::core::samediff {
namespace {

struct Scope {
  const Scope* outer = nullptr;
  std::function<ValueId(ValueId)> gate{};  // From a value of the scope around it.
  std::function<ValueId()> anchor{};       // A value that exists whenever the region runs.

  ValueId admit(ValueId outermost) const { return outer == nullptr ? outermost : gate(outer->admit(outermost)); }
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

  // The value if the condition is false, and if it is true.
  ValueIds switched(ValueId value, ValueId condition) {
    ValueIds sides = {value_like(value), value_like(value)};
    add_logic(Logic::Switch, {value, condition}, sides);
    return sides;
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

  void add_loop(const Node& node, const Scope& outer) {
    const NamedAttributes frame = {{"frame", frames_.make(node.name.empty() ? "while" : node.name)}};
    const auto gate = [&](ValueId value) { return pass(Logic::Enter, value, {frame[0], {"is_constant", true}}); };
    ValueIds arguments;
    ValueIds next;
    for (const ValueId input : node.inputs) {
      if (arguments.size() >= node.carried) {
        arguments.push_back(pass(Logic::EnterSlices, input, frame));
        continue;
      }
      next.push_back(value_like(input));
      add_logic(Logic::Merge, {pass(Logic::Enter, input, frame), next.back()},
                {arguments.emplace_back(value_like(input))});
    }
    const Scope scope{&outer, gate, [&] { return arguments.at(0); }};
    ValueIds last = arguments;
    ValueId goes_on = kAbsent;
    if (node.regions.size() > 1) {
      goes_on = pass(Logic::LoopCondition, add_region(node.regions[1], arguments, scope)[0]);
      for (size_t i = 0; i < node.carried; ++i) {
        const ValueIds sides = switched(arguments[i], goes_on);
        last[i] = sides[0];
        arguments[i] = sides[1];
      }
    }
    const ValueIds results = add_region(node.regions[0], arguments, scope);
    for (size_t i = 0; i < node.carried; ++i) {
      // A result that does not depend on the carried values would start another step after the last.
      add_logic(Logic::NextIteration, {goes_on != kAbsent ? switched(results[i], goes_on)[1] : results[i]}, {next[i]});
      add_logic(Logic::Exit, {last[i]}, {i < node.outputs.size() ? node.outputs[i] : value_like(last[i])});
    }
    for (size_t i = node.carried; i < node.outputs.size(); ++i)
      add_logic(Logic::ExitStack, {results[i]}, {node.outputs[i]}, frame);
  }

  void add(const Node& node, const Scope& scope) {
    if (node.kind == Node::Kind::If) return add_branch(node, scope);
    if (node.kind == Node::Kind::While) return add_loop(node, scope);
    flat_.graph.nodes.push_back(node);
  }

  FramedGraph flat_;
  UniqueNames frames_;
};

}  // namespace

FramedGraph lower_to_frames(const Graph& graph) { return Lowering(graph).finish(); }

}  // namespace ndg::core::samediff

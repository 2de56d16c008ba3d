// This turns frames into If and While nodes. Each region is filled backward from its results, with the nodes that exist
// only in it.
#include <algorithm>
#include <ranges>

#include "formats/samediff/contexts.h"
#include "graph/build/region_builder.h"

namespace ndg::core::samediff {
namespace {

struct Scope {
  Scope(Scope* around, Token own)
      : outer(around),
        token(own),
        depth(around != nullptr ? around->depth + 1 : 0),
        builder(around != nullptr ? &around->builder : nullptr) {
    require(depth <= kMaxRegionDepth, "branches and loops nest more than {} deep", kMaxRegionDepth);
  }

  bool is_within(Token other) const { return outer != nullptr && (token == other || outer->is_within(other)); }

  Scope* outer;
  Token token;
  int depth;
  RegionBuilder builder;
  std::map<ValueId, ValueId> ids;
  std::vector<const Node*> pending;
  std::set<const void*> added;  // This holds nodes and frames.
};

class Lifting {
 public:
  explicit Lifting(FramedGraph& framed)
      : flat_(framed.graph), contexts_(framed), nodes_left_(kMaxRegionDepth * (flat_.nodes.size() + 1)) {
    for (const auto& [merge, junction] : contexts_.junctions) groups_[junction.leader].push_back(merge);
  }

  Graph lift() {
    Scope top(nullptr, 0);
    Graph& graph = top.builder.graph = flat_;
    graph.nodes.clear();
    for (const Node& node : std::views::reverse(flat_.nodes)) {
      for (const ValueId output : node.outputs) {
        if (!contexts_.of(output).empty()) graph.values[output] = {};
      }
      if (contexts_.of(node.outputs.at(0)).empty()) top.pending.push_back(&node);
    }
    for (const ValueIds& named : {graph.outputs, graph.losses}) {
      for (const ValueId id : named)
        require(contexts_.of(id).empty(), "'{}' exists only inside a branch or a loop", flat_.values[id].name);
    }
    add_pending(top);
    graph.sort_nodes();
    return std::move(graph);
  }

 private:
  ValueId own_id(Scope& scope, ValueId value) const {
    if (scope.outer == nullptr) return value;
    const auto [known, is_new] = scope.ids.try_emplace(value);
    if (is_new) known->second = scope.builder.graph.add_value(flat_.values[value]);
    return known->second;
  }

  ValueId find(Scope& scope, ValueId value) {
    while (value != kAbsent && scope.outer != nullptr) {
      if (const auto known = scope.ids.find(value); known != scope.ids.end()) return known->second;
      const Node* node = contexts_.producer(value);
      if (node == nullptr || !contexts_.of(value).contains(scope.token))
        return scope.builder.capture(find(*scope.outer, value));
      const std::optional<Logic> logic = logic_of(*node);
      if (const Frame* frame = contexts_.frame_of(*node);
          frame != nullptr && logic != Logic::Exit && logic != Logic::ExitStack) {
        const Node* enter = logic == Logic::Merge ? contexts_.producer(node->inputs[0]) : node;
        return scope.builder.capture(find(*scope.outer, frame->token == scope.token ? enter->inputs[0] : value));
      }
      if (logic != Logic::Switch && logic != Logic::LoopCondition) {
        scope.pending.push_back(node);
        return own_id(scope, value);
      }
      if (logic == Logic::Switch) {
        const bool side = value == node->outputs[1];
        expect_reachable(
            contexts_.is_loop_condition(node->inputs[1]) ? side : scope.is_within(side_token(node->inputs[1], side)),
            *node);
      }
      value = node->inputs[0];
    }
    if (value != kAbsent && contexts_.producer(value) != nullptr)
      expect_reachable(contexts_.of(value).empty(), *contexts_.producer(value));
    return value;
  }

  static void expect_reachable(bool condition, const Node& node) {
    if (!condition) fail(Status::Unsupported, "{} is read from outside its branch or loop", node.describe());
  }

  Region finish(Scope& region, const ValueIds& results) {
    for (const ValueId result : results) {
      const ValueId id = find(region, result);
      region.builder.graph.outputs.push_back(id);
    }
    add_pending(region);
    return region.builder.finish_region();
  }

  void add_branch(Scope& scope, const Junction& junction) {
    Node node{.kind = Node::Kind::If, .name = junction.leader->name, .inputs = {find(scope, junction.condition)}};
    const std::vector<const Node*>& merges = groups_.at(junction.leader);
    for (const Node* merge : merges) node.outputs.push_back(own_id(scope, merge->outputs[0]));
    for (const bool side : {true, false}) {
      ValueIds results;
      for (const Node* merge : merges)
        results.push_back(side ? contexts_.junctions.at(merge).if_true : contexts_.junctions.at(merge).if_false);
      Scope region(&scope, side_token(junction.condition, side));
      node.regions.push_back(finish(region, results));
    }
    scope.builder.graph.nodes.push_back(std::move(node));
  }

  void add_loop(Scope& scope, const Frame& frame, const Node& exit) {
    if (frame.slices.empty() == (frame.condition == kAbsent) || frame.enters.empty())
      fail(Status::Unsupported, "{}: expected a loop with a condition", exit.describe());
    Node node{
        .kind = Node::Kind::While, .name = frame.enters[0]->attributes.text("frame"), .carried = frame.merges.size()};
    ValueIds arguments;
    ValueIds results;
    for (const Node* merge : frame.merges) {
      node.inputs.push_back(find(scope, contexts_.producer(merge->inputs[0])->inputs[0]));
      arguments.push_back(merge->outputs[0]);
      results.push_back(contexts_.next_of(*merge));
    }
    for (const Node* slices : frame.slices) {
      node.inputs.push_back(find(scope, slices->inputs[0]));
      arguments.push_back(slices->outputs[0]);
    }
    node.outputs.assign(node.carried, kAbsent);
    for (const Node* each : frame.exits) {
      ValueId& output =
          node.outputs[std::ranges::find(frame.merges, contexts_.merge_before(*each)) - frame.merges.begin()];
      const ValueId id = own_id(scope, each->outputs[0]);
      output == kAbsent ? void(output = id) : void(scope.builder.call("identity", {output}, {}, id));
    }
    for (ValueId& output : node.outputs) output = output != kAbsent ? output : scope.builder.add_computed();
    for (const Node* stack : frame.stacks) {
      node.outputs.push_back(own_id(scope, stack->outputs[0]));
      results.push_back(stack->inputs[0]);
    }
    for (const ValueIds& given : {results, ValueIds{frame.condition}}) {
      if (given == ValueIds{kAbsent}) continue;
      Scope region(&scope, frame.token);
      for (const ValueId argument : arguments)
        region.ids[argument] = region.builder.add_input(flat_.values[argument].name);
      node.regions.push_back(finish(region, given));
    }
    scope.builder.graph.nodes.push_back(std::move(node));
  }

  void add_op(Scope& scope, Node node) {
    if (logic_of(node) == Logic::LoopCondition) node.op = &Registry::get().at("identity");
    expect_reachable(!logic_of(node), node);
    for (ValueId& input : node.inputs) input = find(scope, input);
    for (AttributeInput& each : node.attribute_inputs) each.input = find(scope, each.input);
    for (ValueId& output : node.outputs) output = own_id(scope, output);
    scope.builder.graph.nodes.push_back(std::move(node));
  }

  void add_pending(Scope& scope) {
    while (!scope.pending.empty()) {
      const Node& node = *scope.pending.back();
      scope.pending.pop_back();
      // Regions that each need the next twice would otherwise make a small file into any number of nodes.
      require(nodes_left_-- > 0, "the graph's branches and loops share too many nodes");
      if (const Frame* frame = contexts_.frame_of(node)) {
        if (scope.added.insert(frame).second) add_loop(scope, *frame, node);
      } else if (const auto junction = contexts_.junctions.find(&node); junction != contexts_.junctions.end()) {
        if (scope.added.insert(junction->second.leader).second) add_branch(scope, junction->second);
      } else if (scope.added.insert(&node).second) {
        add_op(scope, node);
      }
    }
  }

  const Graph& flat_;
  Contexts contexts_;
  std::map<const Node*, std::vector<const Node*>> groups_;
  size_t nodes_left_;
};

}  // namespace

Graph lift_frames(FramedGraph framed) {
  if (std::ranges::any_of(framed.graph.nodes, [](const Node& node) { return logic_of(node).has_value(); }))
    return Lifting(framed).lift();
  framed.graph.sort_nodes();
  return std::move(framed.graph);
}

}  // namespace ndg::core::samediff

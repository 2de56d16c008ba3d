#include "graph/executor.h"

#include <algorithm>
#include <ranges>

#include "graph/fusion.h"
#include "libnd4j/deferred_error.h"

namespace ndg::core {
namespace {

Values look_up(const ValueIds& ids, const std::vector<Value>& values) {
  Values found;
  for (ValueId id : ids) found.push_back(id == kAbsent ? Value() : values[id]);
  return found;
}

bool is_true(const Value& condition) {
  const NDArray& array = condition.dense();
  require(array.dtype() == DType::Bool && array.count() == 1, "condition: expected one bool, got {}", type_of(array));
  return *ArrayGuard::read(array).data != std::byte{0};
}

// How often each value is read on the way to `wanted`, and by which nodes.
struct Demand {
  Demand(const Graph& graph, const ValueIds& wanted) : reads(graph.values.size()) {
    for (ValueId id : wanted) ++reads[id];
    for (const Node& node : std::views::reverse(graph.nodes)) {
      if (std::ranges::none_of(node.outputs, [&](ValueId output) { return reads[output] > 0; })) continue;
      nodes.push_back(&node);
      for (ValueId used : node.uses()) ++reads[used];
    }
    std::ranges::reverse(nodes);
  }

  std::vector<int> reads;
  std::vector<const Node*> nodes;
};

}  // namespace

Values Executor::run(const Graph& graph, const Values& inputs, const ValueIds& wanted) const {
  Demand demand(graph, wanted);
  Environment values(graph.values.size());
  for (size_t id = 0; id < values.size(); ++id) {
    if (demand.reads[id] > 0) values[id] = graph.values[id].contents;
  }
  std::vector<std::string> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    values[id] = inputs[i];
    if (demand.reads[id] > 0 && !inputs[i].is_present()) missing.push_back(fmt::format("'{}'", graph.values[id].name));
  }
  require(missing.empty(), "missing input {}", fmt::join(missing, ", "));

  for (const Node* node : demand.nodes) {
    ErrorContext::run([&] { return node->describe(); },
                      [&] {
                        const Values results = run_node(graph, *node, values);
                        require(results.size() >= node->outputs.size(), "expected {} results, got {}",
                                node->outputs.size(), results.size());
                        for (size_t i = 0; i < node->outputs.size(); ++i) {
                          const ValueId id = node->outputs[i];
                          if (demand.reads[id] == 0) continue;
                          const NDArray& result = results[i].dense();
                          const DType declared = graph.values[id].dtype.value_or(result.dtype());
                          values[id] = declared == result.dtype() ? result : copy_of(result, declared, result.home());
                        }
                      });
    for (ValueId used : node->uses()) {
      if (--demand.reads[used] == 0) values[used] = {};
    }
  }
  return look_up(wanted, values);
}

Values Executor::run_node(const Graph& graph, const Node& node, const Environment& values) const {
  Values inputs = look_up(node.inputs, values);
  switch (node.kind) {
    case Node::Kind::If: return run_region(node.regions[is_true(inputs[0]) ? 0 : 1], {}, values);
    case Node::Kind::While: return run_while(graph, node, std::move(inputs), values);
    case Node::Kind::Fused:
      return run_loop(trace_fused(*node.regions[0].graph, sizes_), look_up(node.regions[0].captures, values), options_);
    default: break;
  }
  Attributes attributes = node.attributes.bound(sizes_);
  for (const auto& [attribute, input] : node.attribute_inputs) attributes.read(attribute, values[input].dense());
  return run_op(*node.op, inputs, std::move(attributes), options_);
}

Values Executor::run_region(const Region& region, Values arguments, const Environment& values) const {
  for (ValueId captured : region.captures) arguments.push_back(values[captured]);
  return run(*region.graph, arguments);
}

Values Executor::run_while(const Graph& graph, const Node& node, Values inputs, const Environment& values) const {
  const auto carried_count = static_cast<ptrdiff_t>(node.carried);
  const Values sequences(inputs.begin() + carried_count, inputs.end());
  Values carried = std::move(inputs);
  carried.resize(node.carried);
  Values stacks;
  for (size_t i = node.carried; i < node.outputs.size(); ++i) {
    const ValueInfo& stack = graph.values[node.outputs[i]];
    stacks.emplace_back(NDArray(stack.dtype.value(), to_shape(bound(stack.shape.value(), sizes_)), device()));
  }

  const auto goes_on = [&](int64_t trip) {
    return sequences.empty() ? is_true(run_region(node.regions[1], carried, values)[0])
                             : trip < sequences[0].dense().shape()[0];
  };
  for (int64_t trip = 0; goes_on(trip); ++trip) {
    for (const Value& sequence : sequences) carried.emplace_back(sequence.dense()[trip]);
    carried = run_region(node.regions[0], std::move(carried), values);
    for (size_t i = 0; i < stacks.size(); ++i)
      assign(carried[node.carried + i].dense(), stacks[i].dense()[trip], device());
    carried.resize(node.carried);
  }
  carried.insert(carried.end(), stacks.begin(), stacks.end());
  return carried;
}

}  // namespace ndg::core

#include "graph/training/step_graph.h"

#include <algorithm>

#include "graph/gradient_graph.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

constexpr std::string_view kMode = "training_mode";

bool holds(const ValueIds& ids, ValueId id) { return std::ranges::find(ids, id) != ids.end(); }

void set_training_mode(Node& node) {
  const size_t mode = node.attributes.index_of(kMode);
  node.attributes.set(mode, true);
  node.attribute_inputs.erase(std::remove_if(node.attribute_inputs.begin(), node.attribute_inputs.end(),
                                             [&](const AttributeInput& each) { return each.attribute == mode; }),
                              node.attribute_inputs.end());
}

bool has_state(const OpDecl& op) {
  return !op.state_updates.empty() || (op.source != nullptr && has_state(*op.source));
}

void switch_stateless_ops(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != nullptr && node.op->has_attribute(kMode) && !has_state(*node.op)) set_training_mode(node);
    for (Region& region : node.regions) {
      auto body = std::make_shared<Graph>(*region.graph);
      switch_stateless_ops(*body);
      region.graph = std::move(body);
    }
  }
}

// An op whose statistics cannot be kept up stays as it is in inference. One that is used twice sees its earlier update.
ValueIds switch_ops_with_state(Graph& graph, const ValueIds& frozen, ValueIds& statistics) {
  ValueIds latest;
  for (Node& node : graph.nodes) {
    const auto is_kept = [&](const StateUpdate& update) {
      const ValueId id = update.input < node.inputs.size() ? node.inputs[update.input] : kAbsent;
      return id != kAbsent && graph.values[id].contents.is_present() && !holds(frozen, id);
    };
    if (node.op == nullptr || node.op->state_updates.empty() || !std::ranges::all_of(node.op->state_updates, is_kept))
      continue;
    set_training_mode(node);
    for (const auto& [input, output] : node.op->state_updates) {
      while (node.outputs.size() <= output) node.outputs.push_back(graph.add_value({}));
      if (!holds(statistics, node.inputs[input])) latest.push_back(statistics.emplace_back(node.inputs[input]));
      ValueId& newest = latest[std::ranges::find(statistics, node.inputs[input]) - statistics.begin()];
      node.inputs[input] = std::exchange(newest, node.outputs[output]);
    }
  }
  return latest;
}

ValueId add_node(Graph& graph, std::string_view op, ValueId input, const NamedAttributes& attributes) {
  const OpDecl& declaration = Registry::get().at(op);
  Node node{.inputs = {input}, .op = &declaration, .attributes = Attributes(declaration.attribute_specs, attributes)};
  node.outputs.push_back(graph.add_value({}));
  return graph.nodes.emplace_back(std::move(node)).outputs.front();
}

}  // namespace

StepGraph::StepGraph(Graph source, const ValueIds& frozen, const ValueIds& sparse) {
  const ValueIds losses = source.outputs = source.losses;
  require(!losses.empty(), "the graph has no loss, so lossVariables must name one");
  source.updater_states.clear();
  source.prune();
  switch_stateless_ops(source);
  const ValueIds next_statistics = switch_ops_with_state(source, frozen, statistics);
  for (ValueId id = 0; id < std::ssize(source.values); ++id) {
    const ValueInfo& value = source.values[id];
    const bool is_read = value.contents.is_present();
    if (value.role == ValueInfo::Role::Trainable && is_read && is_floating(value.contents.dense().dtype()) &&
        !holds(frozen, id) && !holds(statistics, id))
      weights.push_back(id);
  }
  require(!weights.empty(), "the loss depends on no trainable value");

  ValueIds in_blocks;
  std::ranges::copy_if(weights, std::back_inserter(in_blocks), [&](ValueId id) { return holds(sparse, id); });
  graph = gradient_graph(std::move(source), {.sources = weights, .summed = losses, .in_blocks = in_blocks});
  graph.outputs.insert(graph.outputs.end(), next_statistics.begin(), next_statistics.end());
  for (const ValueId loss : losses) {
    const DType dtype = graph.values[loss].dtype.value_or(DType::Float32);
    require(is_floating(dtype), "expected floating losses, and '{}' is {}", graph.values[loss].name, dtype);
    const ValueId wide = add_node(graph, "cast", loss, {{"dtype", DType::Float64}});
    graph.outputs.push_back(add_node(graph, "reduce_sum", wide, {}));
  }
  for (const ValueIds& changing : {weights, statistics}) {
    for (const ValueId id : changing) {
      ValueInfo& value = graph.values[graph.inputs.emplace_back(id)];
      value = {.role = ValueInfo::Role::Input, .dtype = value.dtype, .shape = value.shape};
    }
  }
}

}  // namespace ndg::core

#include "graph/training/step_graph.h"

#include <algorithm>

#include "graph/build/gradient_graph.h"
#include "graph/build/optional_inputs.h"
#include "graph/training/modes.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

bool holds(const ValueIds& ids, ValueId id) { return std::ranges::find(ids, id) != ids.end(); }

ValueId add_node(Graph& graph, ops::Handle op, const ValueIds& inputs, const NamedAttributes& attributes) {
  const OpDecl& declaration = declaration_of(op);
  Node node{.inputs = inputs, .op = &declaration, .attributes = Attributes(declaration.attribute_specs, attributes)};
  node.outputs.push_back(graph.add_value({}));
  return graph.nodes.emplace_back(std::move(node)).outputs.front();
}

}  // namespace

StepGraph::StepGraph(Graph source, const ValueIds& frozen, const ValueIds& sparse, bool scales_losses,
                     const ValueIds& carried) {
  const ValueIds losses = source.outputs = source.losses;
  require(!losses.empty(), "the graph has no loss, so lossVariables must name one");
  source.updater_states.clear();
  // An optional input may be fed even if the losses do not read it.
  OptionalInputs optional = optional_inputs(source);
  std::erase_if(optional,
                [&](const auto& each) { return source.values[each.first].role != ValueInfo::Role::Constant; });
  for (const auto& [id, shape] : optional) source.outputs.push_back(id);
  source.outputs.insert(source.outputs.end(), carried.begin(), carried.end());
  source.prune();
  ValueIds next_statistics;
  for (const auto& [statistic, next] : switch_to_training(source, storage_of_constants(source, frozen))) {
    statistics.push_back(statistic);
    next_statistics.push_back(next);
  }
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
  const ValueId scale = source.add_value({.role = ValueInfo::Role::Input, .dtype = DType::Float32, .shape = Dims()});
  ValueIds scaled = losses;
  for (ValueId& loss : scaled) loss = scales_losses ? add_node(source, ops::multiply, {loss, scale}, {}) : loss;
  graph = gradient_graph(std::move(source), {.sources = weights, .summed = scaled, .in_blocks = in_blocks});
  graph.outputs.insert(graph.outputs.end(), next_statistics.begin(), next_statistics.end());
  for (const ValueId loss : losses) {
    const DType dtype = graph.values[loss].dtype.value_or(DType::Float32);
    require(is_floating(dtype), "expected floating losses, and '{}' is {}", graph.values[loss].name, dtype);
    const ValueId wide = add_node(graph, ops::cast, {loss}, {{"dtype", DType::Float64}});
    graph.outputs.push_back(add_node(graph, ops::reduce_sum, {wide}, {}));
  }
  graph.outputs.insert(graph.outputs.end(), carried.begin(), carried.end());
  for (const ValueId id : statistics) optional.erase(id);
  add_optional_inputs(graph, optional);
  for (const ValueIds& changing : {weights, statistics}) {
    for (const ValueId id : changing) {
      ValueInfo& value = graph.values[graph.inputs.emplace_back(id)];
      value = {.role = ValueInfo::Role::Input, .dtype = value.dtype, .shape = value.shape};
    }
  }
  // This tells the compiler that their addresses last.
  for (const ValueId id : weights) graph.values[id].role = ValueInfo::Role::Trainable;
  if (scales_losses) graph.inputs.push_back(scale);
}

}  // namespace ndg::core

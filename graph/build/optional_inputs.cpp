#include "graph/build/optional_inputs.h"

#include "ops/onnx/dialect.h"

namespace ndg::core {
namespace {

// A region has its own copy of the shape of each value that it captures.
void declare_shape(Graph& graph, ValueId id, const std::optional<Dims>& shape) {
  graph.values[id].shape = shape;
  for (Node& node : graph.nodes) {
    for (Region& region : node.regions) {
      const auto captured = std::ranges::find(region.captures, id);
      if (captured == region.captures.end()) continue;
      auto inner = std::make_shared<Graph>(*region.graph);
      declare_shape(*inner, *(inner->inputs.end() - (region.captures.end() - captured)), shape);
      region.graph = std::move(inner);
    }
  }
}

}  // namespace

OptionalInputs optional_inputs(const Graph& graph) {
  OptionalInputs found;
  for (const Node& node : graph.nodes) {
    // The attribute is tested first, so that a graph of another format does not build ONNX's registry.
    if (node.op == nullptr || !node.op->has_attribute("keeps_shapes") || node.op != &onnx::optional_inputs_op())
      continue;
    for (const ValueId id : node.uses()) {
      if (!graph.values[id].contents.is_present()) continue;
      std::optional<Dims>& shape = found[id];
      if (node.attributes.has("shape")) shape = node.attributes.sizes("shape");
      if (node.attributes.flag("keeps_shapes")) shape = graph.values[id].shape;
    }
  }
  return found;
}

void add_optional_inputs(Graph& graph, const OptionalInputs& inputs) {
  const OpDecl& op = onnx::optional_inputs_op();
  const auto add_node = [&](const ValueIds& ids, const NamedAttributes& attributes) {
    graph.nodes.push_back({.name = op.name,
                           .inputs = ids,
                           .outputs = {graph.add_value({})},
                           .op = &op,
                           .attributes = Attributes(op.attribute_specs, attributes)});
  };
  ValueIds of_own_shape;
  for (const auto& [id, shape] : inputs) {
    if (shape == graph.values[id].shape) {
      of_own_shape.push_back(id);
    } else {
      add_node({id}, {{"shape", shape ? AttributeValue(*shape) : AttributeValue()}});
    }
  }
  if (!of_own_shape.empty()) add_node(of_own_shape, {{"keeps_shapes", true}});
}

Graph with_inputs_required(Graph graph, const ValueIds& ids) {
  const OptionalInputs shapes = optional_inputs(graph);
  for (const ValueId id : ids) {
    ValueInfo& value = graph.values[graph.inputs.emplace_back(id)];
    value.role = ValueInfo::Role::Input;
    value.contents = {};
    declare_shape(graph, id, shapes.at(id));
  }
  return graph;
}

}  // namespace ndg::core

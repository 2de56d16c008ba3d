#include "graph/build/region_builder.h"

#include "ops/registry.h"

namespace ndg::core {

ValueId RegionBuilder::add_input(std::string name) {
  return graph.inputs.emplace_back(graph.add_value({.name = std::move(name), .role = ValueInfo::Role::Input}));
}

void RegionBuilder::make_constant(ValueId id, const Value& contents) {
  ValueInfo& info = graph.values[id];
  info = {info.name, ValueInfo::Role::Constant, contents.dtype(), to_dims(contents.shape()), contents};
}

ValueId RegionBuilder::call(std::string_view op, const ValueIds& inputs, const NamedAttributes& attributes,
                            ValueId output) {
  const OpDecl& declaration = Registry::get().at(op);
  if (output == kAbsent) output = add_computed();
  graph.nodes.push_back({.name = node_name,
                         .inputs = inputs,
                         .outputs = {output},
                         .op = &declaration,
                         .attributes = Attributes(declaration.attribute_specs, attributes)});
  return output;
}

ValueId RegionBuilder::capture(ValueId outer_value) {
  const auto [known, is_new] = captured_.try_emplace(outer_value);
  if (!is_new) return known->second;
  const ValueInfo& outer = outer_->graph.values[outer_value];
  captures_.push_back(outer_value);
  ValueInfo& inner = graph.values[known->second = add_input(outer.name)];
  inner.dtype = outer.dtype;
  inner.shape = outer.shape;
  inner.container = outer.container;
  return known->second;
}

Region RegionBuilder::finish_region() {
  graph.sort_nodes();
  auto finished = std::make_shared<Graph>(std::move(graph));
  graph = {};
  graph.values = finished->values;
  return {std::move(finished), captures_};
}

}  // namespace ndg::core

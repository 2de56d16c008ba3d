#include "bindings/c/value_descriptions.h"

#include "bindings/c/boundary.h"
#include "graph/build/optional_inputs.h"

using namespace ndg::core;

namespace {

std::string size_name(const ValueInfo& value, size_t axis) {
  const bool is_named = axis < value.size_names.size() && !value.size_names[axis].empty();
  return is_named ? value.size_names[axis] : fmt::format("{}_dim{}", value.name, axis);
}

ValueGroups groups_of(const Graph& graph) {
  ValueGroups groups;
  for (ndg_value_group group = NDG_GRAPH_INPUTS; group <= NDG_GRAPH_CONSTANTS; ++group) groups.try_emplace(group);
  const auto add = [&](ndg_value_group group, const ValueInfo& value) {
    groups.at(group).push_back(description_of(value));
  };
  for (const ValueId id : graph.inputs) add(NDG_GRAPH_INPUTS, graph.values[id]);
  for (const ValueId id : graph.outputs) add(NDG_GRAPH_OUTPUTS, graph.values[id]);
  for (const ValueId id : graph.losses) add(NDG_GRAPH_LOSSES, graph.values[id]);
  // An optional input has the shape that a feed must fit, which may be looser than its weight's.
  for (const auto& [id, shape] : optional_inputs(graph))
    add(NDG_GRAPH_OPTIONAL_INPUTS, {.name = graph.values[id].name, .dtype = graph.values[id].dtype, .shape = shape});
  for (const ValueInfo& value : graph.values) {
    if (value.contents.is_present())
      add(value.role == ValueInfo::Role::Trainable ? NDG_GRAPH_TRAINABLES : NDG_GRAPH_CONSTANTS, value);
  }
  return groups;
}

const std::vector<ValueDescription>& group_of(const ndg_graph* graph, ndg_value_group group) {
  const Object<ndg_graph>& own = object_of(graph, "graph");
  std::call_once(own.grouped, [&] { own.groups = groups_of(own.model->graph()); });
  require(own.groups.contains(group), "argument 'group': expected {} to {}, got {}", own.groups.begin()->first,
          own.groups.rbegin()->first, group);
  return own.groups.at(group);
}

void fill(const ValueDescription& value, ndg_value_info* info) {
  ndg_value_info& result = sized(info, "info");
  const Shape shape = value.shape.value_or(Shape());
  require(shape.size() <= NDG_MAX_RANK, "'{}': expected a rank of at most {}, got {}", value.name, NDG_MAX_RANK,
          shape.size());
  result.name = value.name.c_str();
  result.kind = value.kind;
  result.dtype = value.dtype ? static_cast<ndg_dtype>(*value.dtype) : 0;
  result.rank = value.shape ? static_cast<int32_t>(shape.size()) : -1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    result.shape[axis] = shape[axis];
    result.size_names[axis] = shape[axis] == kAnySize ? value.size_names[axis].c_str() : nullptr;
  }
  if (!has_member(result, &ndg_value_info::key_dtype)) return;
  result.is_optional = value.is_optional ? 1 : 0;
  result.key_dtype = value.key_dtype ? static_cast<ndg_dtype>(*value.key_dtype) : 0;
}

ndg_value_kind public_kind(Container::Kind kind) {
  switch (kind) {
    case Container::Kind::Sequence: return NDG_SEQUENCE;
    case Container::Kind::Map: return NDG_MAP;
    case Container::Kind::MapSequence: return NDG_MAP_SEQUENCE;
    case Container::Kind::Tensor:
    case Container::Kind::SparseTensor: break;
  }
  return NDG_TENSOR;
}

}  // namespace

ValueDescription ndg::core::description_of(const ValueInfo& value) {
  ValueDescription description{.name = value.name,
                               .dtype = value.dtype,
                               .kind = public_kind(value.container.kind),
                               .is_optional = value.container.is_optional};
  if (description.kind == NDG_MAP || description.kind == NDG_MAP_SEQUENCE)
    description.key_dtype = value.container.key_dtype;
  if (!value.shape) return description;
  Shape& shape = description.shape.emplace();
  for (const Dim& size : *value.shape) {
    description.size_names.push_back(size == kAnySize ? size_name(value, shape.size()) : std::string());
    shape.push_back(size.value());
  }
  return description;
}

ndg_status ndg_graph_value_count(const ndg_graph* graph, ndg_value_group group, size_t* count) {
  return status_of([&] { *non_null(count, "count") = group_of(graph, group).size(); });
}

ndg_status ndg_graph_value_info(const ndg_graph* graph, ndg_value_group group, size_t index, ndg_value_info* info) {
  return status_of([&] {
    const std::vector<ValueDescription>& values = group_of(graph, group);
    require(index < values.size(), "argument 'index': expected less than {}, got {}", values.size(), index);
    fill(values[index], info);
  });
}

ndg_status ndg_builder_value_info(ndg_builder* builder, ndg_symbol symbol, ndg_value_info* info) {
  return status_of([&] {
    Object<ndg_builder>& own = object_of(builder, "builder");
    own.described_value = description_of(own.builder.info(symbol));
    fill(own.described_value, info);
    own.has_shown_shapes = true;
  });
}

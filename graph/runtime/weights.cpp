#include "graph/runtime/weights.h"

#include "graph/eager/dispatch.h"
#include "graph/runtime/feeds.h"

namespace ndg::core {
namespace {

// A constant that gives an op's axes or sizes is part of the graph's structure.
ValueIds weight_ids(const Graph& graph) {
  std::vector<bool> is_structure(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const AttributeInput& each : node.attribute_inputs) is_structure[each.input] = true;
  }
  ValueIds ids;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const ValueInfo& value = graph.values[id];
    if (value.contents.is_tensor() && value.contents.dtype() != DType::Utf8 && !value.name.empty() && !is_structure[id])
      ids.push_back(id);
  }
  return ids;
}

}  // namespace

NamedValues weights_of(const Graph& graph) {
  NamedValues weights;
  for (const ValueId id : weight_ids(graph)) weights.emplace_back(graph.values[id].name, graph.values[id].contents);
  return weights;
}

Graph with_weights(Graph graph, const NamedValues& weights) {
  std::unordered_map<std::string_view, Value*> held;
  const ValueIds ids = weight_ids(graph);
  for (const ValueId id : ids) held.emplace(graph.values[id].name, &graph.values[id].contents);
  for (const auto& [name, given] : weights) {
    const auto found = held.find(name);
    if (found == held.end()) {
      fail(Status::InvalidArgument, "the graph has no weight '{}'; it has {}{}", name, ids.size(),
           ids.empty() ? "" : fmt::format(", such as '{}'", graph.values[ids.front()].name));
    }
    Value& weight = *found->second;
    with_context(
        [&] { return fmt::format("weight '{}'", name); },
        [&] {
          require(given.kind() == weight.kind(), "expected {}, got {}", weight.describe_kind(), given.describe_kind());
          require(given.shape() == weight.shape(), "expected the shape {}, got {}", weight.shape(), given.shape());
          check_cast(given, weight.dtype());
          weight = copy_of(given, weight.dtype(), Device::cpu());
        });
  }
  return graph;
}

}  // namespace ndg::core

#include "graph/custom/digest.h"

#include "graph/eager/dispatch.h"
#include "libnd4j/array/sparse_matrix.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

size_t hash(std::string_view text) { return std::hash<std::string_view>()(text); }

size_t digest_of(const NDArray& array) {
  const ArrayAccess elements = ArrayAccess::read(in_c_order(array));
  const auto count = static_cast<size_t>(array.count());
  const size_t contents = array.dtype() == DType::Utf8
                              ? hash(fmt::to_string(std::span(elements.as<std::string>(), count)))
                              : hash({elements.as<char>(), count * size_of(array.dtype())});
  return hash(fmt::format("{} {}", type_of(array), contents));
}

size_t digest_of(const Value& constant) {
  if (!constant.is_sparse()) return digest_of(constant.dense());
  return digest_of(constant.sparse().values) ^ digest_of(constant.sparse().indices);
}

// A reshape may give a size as -1 or as its number. In a trace, its result's type says which that is.
std::string settings_of(const Graph& graph, const Node& node) {
  const bool is_traced = node.name.empty();
  if (is_traced && node.is(ops::reshape)) return type_text(graph.values[node.outputs[0]]);
  std::string text;
  for (const AttributeSpec& spec : node.attributes.specs()) text += node.attributes.get(spec.name).describe() + ",";
  return text;
}

}  // namespace

std::string type_text(const ValueInfo& value) {
  return fmt::format("{}{};", value.dtype ? format_as(*value.dtype) : "",
                     value.shape ? fmt::to_string(*value.shape) : "");
}

size_t digest_of(const Graph& graph) {
  std::vector<std::optional<size_t>> digests(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) digests[graph.inputs[i]] = i + 1;
  const auto listed = [&](const ValueIds& ids) {
    std::string text;
    for (const ValueId id : ids) {
      if (id != kAbsent && !digests[id]) digests[id] = digest_of(graph.values[id].contents);
      text += fmt::format("{},", id != kAbsent ? digests[id].value() : 0);
    }
    return text;
  };
  for (const Node* node : graph.nodes_leading_to(graph.outputs)) {
    std::string text = fmt::format("{} {} {} {} {} {}", node->op_name(), fmt::ptr(node->op), settings_of(graph, *node),
                                   node->carried, listed(node->inputs), listed(node->uses()));
    for (const Region& region : node->regions) text += fmt::format(" {}", digest_of(*region.graph));
    for (size_t i = 0; i < node->outputs.size(); ++i) digests[node->outputs[i]] = hash(fmt::format("{} {}", text, i));
  }
  return hash(listed(graph.outputs));
}

}  // namespace ndg::core

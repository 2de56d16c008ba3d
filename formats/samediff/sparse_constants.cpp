#include "formats/samediff/sparse_constants.h"

#include "graph/runtime/interpreter.h"
#include "libnd4j/array/sparse_matrix.h"
#include "ops/registry.h"

namespace ndg::core::samediff {
namespace {

using Role = ValueInfo::Role;

const OpDecl& joining_op() { return Registry::get().at("sparse_matrix"); }

}  // namespace

Graph with_sparse_constants_in_parts(Graph graph) {
  const OpDecl& op = joining_op();
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!graph.values[id].contents.is_sparse()) continue;
    const SparseMatrix matrix = std::exchange(graph.values[id].contents, {}).sparse();
    const std::string name = graph.values[id].name;
    graph.values[id].role = Role::Computed;
    const NamedAttributes attributes = {{"shape", matrix.shape}, {"format", std::string(format_as(matrix.format))}};
    Node node{.name = name, .outputs = {id}, .op = &op, .attributes = Attributes(op.attribute_specs, attributes)};
    for (const std::optional<NDArray>& part :
         {std::optional(matrix.values), std::optional(matrix.indices), matrix.offsets}) {
      if (!part) continue;
      node.inputs.push_back(graph.add_value({name + "/" + op.input_specs[node.inputs.size()].name, Role::Constant,
                                             part->dtype(), to_dims(part->shape()), *part}));
    }
    graph.nodes.insert(graph.nodes.begin(), std::move(node));
  }
  return graph;
}

Graph with_sparse_constants_joined(Graph graph) {
  const auto is_constant = [&](ValueId id) { return graph.values[id].role == Role::Constant; };
  ValueIds parts;
  std::erase_if(graph.nodes, [&, op = &joining_op()](const Node& node) {
    if (node.op != op || node.outputs.size() != 1 || !std::ranges::all_of(node.uses(), is_constant)) return false;
    const Value matrix = Interpreter({Device::cpu()})
                             .run_node(graph, node, [&](ValueId id) { return graph.values[id].contents; })
                             .front();
    ValueInfo& result = graph.values[node.outputs.front()];
    result = {result.name, Role::Constant, matrix.dtype(), to_dims(matrix.shape()), matrix};
    std::ranges::copy(node.uses(), std::back_inserter(parts));
    return true;
  });
  if (parts.empty()) return graph;
  std::vector<bool> is_read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId used : node.uses()) is_read[used] = true;
  }
  for (const ValueIds* named : {&graph.outputs, &graph.losses}) {
    for (const ValueId id : *named) is_read[id] = true;
  }
  for (const ValueId part : parts) {
    if (!is_read[part]) graph.values[part] = {};
  }
  return graph;
}

}  // namespace ndg::core::samediff

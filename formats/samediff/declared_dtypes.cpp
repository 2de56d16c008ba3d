#include "formats/samediff/declared_dtypes.h"

#include <algorithm>

#include "formats/samediff/frames.h"
#include "graph/build/shape_inference.h"

namespace ndg::core::samediff {
namespace {

using MaybeDType = std::optional<DType>;

bool passes_values_on(const Node& node) { return logic_of(node) || node.op->name == "identity"; }

// Such an op's results are 0 or 1, which every type holds.
bool gives_flags(const Node& node) {
  return node.op->name == "ismax" || node.op->name == "noop" || node.op->name.starts_with("boolean_");
}

bool has_own_dtype(const Node& node) {
  return node.outputs.size() == 1 && node.op->has_attribute("dtype") && node.attributes.has("dtype");
}

MaybeDType first_dtype(const Graph& graph, const Node& node) {
  return node.inputs.empty() || node.inputs[0] == kAbsent ? std::nullopt : graph.values[node.inputs[0]].dtype;
}

// Returns what the node gives if its inputs are as declared, as far as that can be told without running it.
std::vector<MaybeDType> true_dtypes(const Graph& graph, const Node& node) {
  std::vector<MaybeDType> dtypes(node.outputs.size());
  if (passes_values_on(node)) {
    const size_t passed = logic_of(node) == Logic::Switch ? dtypes.size() : 1;
    std::fill_n(dtypes.begin(), passed, first_dtype(graph, node));
    return dtypes;
  }
  if (node.op->is_beyond_arrays() || node.op->sizes_depend_on_data(node.attributes, node.inputs.size())) return dtypes;
  try {
    const std::vector<ValueInfo> results = infer_results(graph, node);
    for (size_t i = 0; i < std::min(results.size(), dtypes.size()); ++i) dtypes[i] = results[i].dtype;
  } catch (const Error&) {
    // A run that needs this node reports the error.
    return dtypes;
  }
  return dtypes;
}

// ND4J lets a declaration choose the width of a result, such as that of indices, though a numbered op keeps its first
// input's. A change of kind would cut the values, unless they are flags or the op makes any dtype that it is asked for.
bool may_choose(const Graph& graph, const Node& node, bool is_custom, DType declared, DType given) {
  if (passes_values_on(node) || declared == DType::Utf8 || given == DType::Utf8) return false;
  const auto choice = std::ranges::find(node.op->attribute_specs, "dtype", &AttributeSpec::name);
  if (choice != node.op->attribute_specs.end() && node.outputs.size() == 1) return !choice->is_required();
  const bool is_of_kind = is_floating(declared) ? is_floating(given) : is_integer(declared) && is_integer(given);
  if (is_custom) return is_of_kind || given == DType::Bool || gives_flags(node);
  const MaybeDType first = first_dtype(graph, node);
  return is_of_kind && first && (first == declared || is_floating(*first) != is_floating(given));
}

}  // namespace

void forget_wrong_dtypes(Graph& graph, ValueIds wrong, const std::set<ValueId>& custom_results) {
  std::vector<std::vector<const Node*>> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kAbsent) readers[input].push_back(&node);
    }
    const std::vector<MaybeDType> dtypes = true_dtypes(graph, node);
    for (size_t i = 0; i < dtypes.size(); ++i) {
      const MaybeDType declared = graph.values[node.outputs[i]].dtype;
      const MaybeDType given = dtypes[i];
      if (declared && given && declared != given &&
          !may_choose(graph, node, custom_results.contains(node.outputs[0]), *declared, *given))
        wrong.push_back(node.outputs[i]);
    }
  }
  std::set<const Node*> reached;
  while (!wrong.empty()) {
    const ValueId value = wrong.back();
    wrong.pop_back();
    graph.values[value].dtype.reset();
    for (const Node* reader : readers[value]) {
      if (!has_own_dtype(*reader) && reached.insert(reader).second)
        wrong.insert(wrong.end(), reader->outputs.begin(), reader->outputs.end());
    }
  }
}

}  // namespace ndg::core::samediff

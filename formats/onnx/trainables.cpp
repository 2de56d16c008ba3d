#include "formats/onnx/trainables.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "graph/build/optional_inputs.h"
#include "ir/op_decl.h"
#include "libnd4j/text.h"

namespace ndg::core::onnx {
namespace {

bool is_setting(const Node& node, size_t input) {
  static const auto& first_settings = *new std::map<std::string_view, size_t>{
      {"BatchNormalization", 3}, {"Clip", 1}, {"DequantizeLinear", 1}, {"Dropout", 1}, {"Pow", 1},
      {"QuantizeLinear", 1}};
  // Quantisation's scales and the tables of rotary embeddings are known by the names that ONNX gives such inputs.
  if (node.op != nullptr && input < node.op->input_specs.size()) {
    const std::string name = lower_case(node.op->input_specs[input].name);
    const auto has_ending = [&](std::string_view ending) { return name.ends_with(ending); };
    if (std::ranges::any_of(std::array{"_scale", "scales", "zero_points", "absmax", "cos_cache", "sin_cache"},
                            has_ending))
      return true;
  }
  const auto found = first_settings.find(node.op_name());
  return found != first_settings.end() && input >= found->second;
}

// Finds the values that batch norms take after their data, in this graph or in its regions.
std::vector<bool> find_normalizing(const Graph& graph) {
  std::vector<bool> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (size_t i = 1; node.op_name() == "BatchNormalization" && i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kAbsent) found[node.inputs[i]] = true;
    }
    for (const Region& region : node.regions) {
      const std::vector<bool> inner = find_normalizing(*region.graph);
      auto input = region.graph->inputs.end() - std::ssize(region.captures);
      for (const ValueId captured : region.captures) found[captured] = inner[*input++] || found[captured];
    }
  }
  return found;
}

// An exporter saves equal arrays once, and passes them on through Identity nodes. In a new network that ties the batch
// norms' scales to their variances, so each gets its own again, unless a feed has to reach them all.
void untie_batch_norms(Graph& graph, ValueIds& initializers) {
  const std::vector<bool> is_normalizing = find_normalizing(graph);
  const OptionalInputs fed = optional_inputs(graph);
  std::erase_if(graph.nodes, [&](const Node& node) {
    if (node.op_name() != "Identity" || node.uses().size() != 1 || node.outputs.size() != 1) return false;
    ValueInfo source = graph.values[node.uses()[0]];
    if (!source.contents.is_dense() || !is_normalizing[node.outputs[0]] || fed.contains(node.uses()[0])) return false;
    source.name = graph.values[node.outputs[0]].name;
    graph.values[initializers.emplace_back(node.outputs[0])] = std::move(source);
    return true;
  });
}

std::vector<bool> find_settings(const Graph& graph) {
  std::vector<bool> found(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (const AttributeInput& each : node.attribute_inputs) found[each.input] = true;
    const bool passes_one_on = node.op_name() == "Identity" && !node.outputs.empty() && found[node.outputs[0]];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kAbsent && (passes_one_on || is_setting(node, i))) found[node.inputs[i]] = true;
    }
    for (const Region& region : node.regions) {
      const std::vector<bool> inner = find_settings(*region.graph);
      auto input = region.graph->inputs.end() - std::ssize(region.captures);
      for (const ValueId captured : region.captures) found[captured] = inner[*input++] || found[captured];
    }
  }
  return found;
}

// The penalty of a mask is one such number.
bool is_extreme(const NDArray& array) {
  return array.count() == 1 && !(std::abs(scalars_of(array).front().to_double()) < 1e30);
}

// PyTorch's exporter makes an initializer such as val_12 of each number in the model's code, such as attention's scale.
bool is_from_code(const ValueInfo& value) {
  constexpr std::string_view kPrefix = "val_";
  return value.contents.dense().rank() == 0 && value.name.starts_with(kPrefix) && value.name.size() > kPrefix.size() &&
         value.name.find_first_not_of("0123456789", kPrefix.size()) == std::string::npos;
}

}  // namespace

void mark_trainables(Graph& graph, ValueIds initializers) {
  untie_batch_norms(graph, initializers);
  const std::vector<bool> settings = find_settings(graph);
  for (const ValueId id : initializers) {
    if (id == kAbsent) continue;
    ValueInfo& value = graph.values[id];
    if (value.contents.is_dense() && accepts(TypeSet::Floating, value.contents.dtype()) && !settings[id] &&
        !is_extreme(value.contents.dense()) && !is_from_code(value))
      value.role = ValueInfo::Role::Trainable;
  }
}

}  // namespace ndg::core::onnx

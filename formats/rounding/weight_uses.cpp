#include "formats/rounding/weight_uses.h"

#include "formats/onnx/writing/examples.h"
#include "ops/axes.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

// This is a value that only shows a weight in another way. Its array has no memory, and tells by its strides which axis
// has gone where.
struct Alias {
  ValueId weight;
  Shape whole;
  NDArray view;
};
using Aliases = std::unordered_map<ValueId, Alias>;

class UseFinder {
 public:
  explicit UseFinder(const Graph& graph) : examples_(graph) {}

  void visit_source(const Graph& graph, Aliases aliases) {
    for (const Node& node : graph.nodes) {
      for (const Region& region : node.regions) visit_source(*region.graph, captured(region, aliases));
      const auto is_alias = [&](ValueId id) { return aliases.contains(id); };
      if (node.kind != Node::Kind::Op || std::ranges::none_of(node.inputs, is_alias)) continue;
      for (size_t example = 0; example < onnx::kExampleCount && !traces(graph, node, example, aliases);) ++example;
    }
  }

  std::map<ValueId, WeightUse> uses;

 private:
  static Aliases captured(const Region& region, const Aliases& outer) {
    Aliases inner;
    auto input = region.graph->inputs.end() - std::ssize(region.captures);
    for (const ValueId id : region.captures) {
      if (outer.contains(id)) inner.emplace(*input, outer.at(id));
      ++input;
    }
    return inner;
  }

  // Returns false if the node cannot be traced for this example of the sizes.
  bool traces(const Graph& graph, const Node& node, size_t example, Aliases& aliases) try {
    Attributes attributes = node.attributes;
    for (const auto& [attribute, input] : node.attribute_inputs) {
      const onnx::Examples& known = examples_.of(graph, input);
      if (!known.common.contents.is_dense() && !known.elements.at(example)) return false;
      known.common.contents.is_dense() ? attributes.read(attribute, known.common.contents.dense())
                                       : attributes.set(attribute, *known.elements.at(example));
    }
    if (node.op->is_beyond_arrays() || node.op->sizes_depend_on_data(attributes, node.inputs.size())) return true;
    Builder builder;
    Vars inputs;
    Aliases inner;
    for (const ValueId id : node.inputs) {
      const onnx::Examples* known = id != kAbsent ? &examples_.of(graph, id) : nullptr;
      if (known != nullptr && (!known->common.dtype || !known->shapes.at(example))) return false;
      inputs.push_back(known != nullptr ? builder.input({*known->common.dtype, to_dims(*known->shapes.at(example))})
                                        : Var());
      if (aliases.contains(id)) inner.emplace(inputs.back().id(), aliases.at(id));
    }
    const Graph trace = builder.finish(builder.call(*node.op, inputs, attributes));
    visit_trace(trace, inner);
    for (size_t i = 0; i < std::min(node.outputs.size(), trace.outputs.size()); ++i) {
      if (inner.contains(trace.outputs[i])) aliases.emplace(node.outputs[i], inner.at(trace.outputs[i]));
    }
    return true;
  } catch (const Error& error) {
    if (error.status() != Status::InvalidArgument && error.status() != Status::Unsupported) throw;
    return false;
  }

  void visit_trace(const Graph& trace, Aliases& aliases) {
    for (const Node& node : trace.nodes) {
      for (const Region& region : node.regions) {
        Aliases inner = captured(region, aliases);
        visit_trace(*region.graph, inner);
      }
      for (size_t input = 0; node.kind == Node::Kind::Op && input < node.inputs.size(); ++input) {
        if (aliases.contains(node.inputs[input])) visit_reader(trace, node, input, aliases);
      }
    }
  }

  void visit_reader(const Graph& trace, const Node& node, size_t input, Aliases& aliases) {
    const Alias alias = aliases.at(node.inputs[input]);
    const int64_t rank = alias.view.rank();
    if (node.is(ops::matrix_product)) note(alias, input == 0 ? rank - 2 : rank - 1, false);
    if (node.is(ops::convolution) && input == 1) note(alias, 0, true);
    if (node.is(ops::take)) note(alias, checked_axis(node.attributes.integer("axis"), rank), false);
    if (node.is(ops::cast)) aliases.emplace(node.outputs[0], alias);
    if (!node.is_view() || node.inputs.size() != 1) return;
    const Call call(*node.op, {trace.values[node.inputs[0]].type()}, node.attributes);
    const std::optional<NDArray> view =
        std::get<ViewBody>(node.op->body).look(alias.view, to_shape(*trace.values[node.outputs[0]].shape), call);
    if (view) aliases.emplace(node.outputs[0], Alias{alias.weight, alias.whole, *view});
  }

  void note(const Alias& alias, int64_t axis_of_view, bool is_convolution) {
    const Strides strides = c_strides(alias.whole);
    for (int64_t axis = 0; axis < std::ssize(strides) && alias.view.shape()[axis_of_view] > 1; ++axis) {
      if (alias.whole[axis] > 1 && strides[axis] == std::abs(alias.view.strides()[axis_of_view]))
        uses.emplace(alias.weight, WeightUse{axis, is_convolution});
    }
  }

  onnx::GraphExamples examples_;
};

}  // namespace

std::map<ValueId, WeightUse> find_weight_uses(const Graph& graph, const ValueIds& weights) {
  if (weights.empty()) return {};
  Aliases aliases;
  for (const ValueId id : weights) {
    const Shape shape = graph.values[id].contents.shape();
    aliases.emplace(id, Alias{id, shape, NDArray(DType::Float32, shape)});
  }
  UseFinder finder(graph);
  finder.visit_source(graph, std::move(aliases));
  return std::move(finder.uses);
}

}  // namespace ndg::core

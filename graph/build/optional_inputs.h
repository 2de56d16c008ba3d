// A run may be fed other values for some weights, such as ONNX's initializers that are also inputs. They stay weights,
// which plans fold and pack. A node that nothing reads lists them, so that they are saved and loaded with the graph.
// If that node has the attribute `keeps_shapes`, a feed has its weight's shape. Otherwise it fits the attribute
// `shape`, if that is set.
#pragma once

#include <map>

#include "ir/graph.h"

namespace ndg::core {

// Each weight maps to the shape that its feed must fit, if there is one.
using OptionalInputs = std::map<ValueId, std::optional<Dims>>;

OptionalInputs optional_inputs(const Graph& graph);
void add_optional_inputs(Graph& graph, const OptionalInputs& inputs);
// Makes some of the weights inputs like any other. Every value keeps its id.
Graph with_inputs_required(Graph graph, const ValueIds& ids);

}  // namespace ndg::core

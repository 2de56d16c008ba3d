// Weights that a run may be fed in their place, as ONNX's initializers that are also inputs. They stay weights, which
// plans fold and pack. A node that nothing reads lists them, so that they are saved and loaded with the graph.
#pragma once

#include <map>

#include "ir/graph.h"

namespace ndg::core {

// The op of such a node. With the attribute `keeps_shapes`, a feed has its weight's shape. Otherwise it fits the
// attribute `shape`, if that is set.
inline constexpr const char* kOptionalInputsOp = "(optional inputs)";

// With the shape that each one's feed must fit, if any.
using OptionalInputs = std::map<ValueId, std::optional<Dims>>;

OptionalInputs optional_inputs(const Graph& graph);
// `op` is the declaration of kOptionalInputsOp.
void add_optional_inputs(Graph& graph, const OptionalInputs& inputs, const OpDecl& op);
// The graph in which some of them are inputs like any other. Every value keeps its id.
Graph with_inputs_required(Graph graph, const ValueIds& ids);

}  // namespace ndg::core

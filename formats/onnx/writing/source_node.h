// A SourceNode is a node of the graph that is being written, with the names that its inputs have in ONNX.
#pragma once

#include "formats/onnx/writing/examples.h"
#include "formats/onnx/writing/net.h"

namespace ndg::core::onnx {

struct SourceNode {
  const Graph& graph;
  const Node& node;
  // A weight is written the first time that it is named, so one that only gives an attribute is left out.
  std::function<Name(ValueId)> name_of;
  // The examples are traced when they are first asked for, which a graph of ONNX's own ops never does.
  std::function<const Examples&(ValueId)> examples_of;
  int64_t opset;  // This is the standard domain's in the file that is being written.

  Names inputs() const {
    Names names;
    for (const ValueId id : node.inputs) names.push_back(name_of(id));
    return names;
  }
};

// Each of these adds what stands for the node to an empty Net, and returns the results.

// Writes one of ONNX's own ops, in the form that the opset has for it. It returns nothing if that has no such form.
std::optional<Names> write_as_is(Net& net, const SourceNode& source);
// Writes the dequantisation of an int8 or 4-bit weight, or returns nothing.
std::optional<Names> write_dequantization(Net& net, const SourceNode& source);
// Writes one of the few ops that need no types, which the reader makes of ONNX's loops, or returns nothing.
std::optional<Names> write_untyped(Net& net, const SourceNode& source);
// Writes the core ops that a trace of the node gives. This fails unless they are the same for all the examples.
Names write_traced(Net& net, const SourceNode& source);

}  // namespace ndg::core::onnx

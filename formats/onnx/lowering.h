// These lower the ONNX ops that cannot be composites: those with subgraphs, and those whose sizes depend on data.
#pragma once

#include <functional>

#include "formats/onnx/node.h"
#include "graph/build/region_builder.h"

namespace ndg::core::onnx {

struct Lowering {
  const SavedNode& saved;
  RegionBuilder& builder;
  ValueIds inputs;
  ValueIds outputs;
  // Reads a subgraph into `builder` itself or into a region of it, with these values for its inputs, and returns its
  // outputs.
  std::function<ValueIds(const ndg_onnx_Graph*, RegionBuilder& into, const ValueIds& arguments)> read_body;
};

// Does what RegionBuilder::call does, for an op of the dialect.
ValueId call_dialect(RegionBuilder& builder, std::string_view op, const ValueIds& inputs,
                     const NamedAttributes& attributes = {}, ValueId output = kAbsent);

// Adds the nodes, unless the op is none of these.
bool lower_special_op(const Lowering& lowering, int64_t opset);

}  // namespace ndg::core::onnx

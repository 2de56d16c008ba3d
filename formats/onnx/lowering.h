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
  // Reads a subgraph into a region of `builder`, and returns its outputs. The region's inputs so far become the
  // subgraph's.
  std::function<ValueIds(const ndg_onnx_Graph*, RegionBuilder& region)> read_body;
};

// Does what RegionBuilder::call does, for an op of the dialect.
ValueId call_dialect(RegionBuilder& builder, std::string_view op, const ValueIds& inputs,
                     const NamedAttributes& attributes, ValueId output = kAbsent);

// Adds the nodes, unless the op is none of these.
bool lower_special_op(const Lowering& lowering);

}  // namespace ndg::core::onnx

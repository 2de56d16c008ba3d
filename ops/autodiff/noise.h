// A gradient needs the draw that its forward op made. So a random node becomes one that only draws, and a pure one.
#pragma once

#include "ir/graph.h"
#include "ir/op_decl.h"

namespace ndg::core {

// These are the two halves of an op that masks. The second takes the mask after the op's own inputs.
const OpDecl& mask_of(const OpDecl& op);
const OpDecl& with_mask(const OpDecl& op, size_t inputs);

// Splits only the ops that mask, also in regions.
void separate_masks(Graph& graph);
// Splits the ops that mask, and the Ifs and Whiles that hold any random node. The graph's values keep their ids.
void separate_noise(Graph& graph);

}  // namespace ndg::core

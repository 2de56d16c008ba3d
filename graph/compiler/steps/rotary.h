#pragma once

#include "graph/compiler/passes/rewriter.h"

namespace ndg::core {

// The inputs and attributes are those of a cached_attention that is to come before the node. If its queries and keys
// have the same rotary embedding, written out, this gives that to the op.
void take_rotary_embedding(Rewriter& graph, const Node& node, ValueIds& inputs, NamedAttributes& attributes);

}  // namespace ndg::core

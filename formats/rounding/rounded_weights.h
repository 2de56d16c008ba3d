// The `weights` option of a load. Each large weight becomes a small one and a node that widens it, so the rounded graph
// runs, and is saved, as one that was shipped so would be.
#pragma once

#include "ir/graph.h"

namespace ndg::core {

// The name is "int8", "int4", "float16" or "bfloat16".
DType parse_weight_dtype(std::string_view name);

Graph with_rounded_weights(Graph graph, DType dtype);

}  // namespace ndg::core

#pragma once

#include "graph/compiler/passes/pipeline.h"

namespace ndg::core {

// Makes a view of each gather whose indices are ranges that run through a part of the array in order. The models of
// `transformers` read their padding mask in that way, as mask[arange(batch)[:, None], arange(length)].
void view_range_gathers(Graph& graph, const PassContext& context);

}  // namespace ndg::core

#pragma once

#include "graph/compiler/passes/pipeline.h"

namespace ndg::core {

// Turns present = concat(past, new), and the attention that reads it, into a cached_attention of the past itself. The
// pasts are some of the graph's inputs, and the presents are its last outputs, in the same order.
//
// Returns the length of the presents, or nothing if any cache is used in another way, and the graph is then spoilt. The
// pasts keep their declared shapes, which the caller must change to those of the whole caches.
std::optional<Dim> append_in_place(Graph& graph, const ValueIds& pasts, const PassContext& context);

}  // namespace ndg::core

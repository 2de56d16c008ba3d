// Most calls come to one loop, which can write at any strides, and over its own inputs.
#pragma once

#include "graph/direct/direct_call.h"

namespace ndg::core {

// These return an empty function if the loop cannot write its results where they belong.
DirectCall prepare_direct_loop(const Loop& loop, const Call& call, const Views& inputs, const Views& outputs);
// This also returns one unless the typed graph is views of its inputs, and at most one loop over those.
DirectCall prepare_direct_loop(const Graph& graph, SizeBinding sizes, const Views& inputs, const Views& outputs);

}  // namespace ndg::core

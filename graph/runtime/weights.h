// A graph's weights are the arrays that it holds under a name, whether they are trainable or constant.
#pragma once

#include "graph/runtime/model.h"

namespace ndg::core {

// The arrays are the graph's own, and must not be written to.
NamedValues weights_of(const Graph& graph);
// Each new weight must have the old one's shape, and is cast as a feed is. It is copied. Other weights stay.
Graph with_weights(Graph graph, const NamedValues& weights);

}  // namespace ndg::core

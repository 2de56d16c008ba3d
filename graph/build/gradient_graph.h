#pragma once

#include "ir/graph.h"

namespace ndg::core {

struct GradientRequest {
  ValueIds sources;
  ValueIds summed{};     // The gradient that arrives at each of these is ones.
  ValueIds fed{};        // For each of these, it is one more input of the graph.
  ValueIds in_blocks{};  // These sources' gradients are block-sparse where they can be.

  bool operator==(const GradientRequest&) const = default;
};

// Returns the graph, with the sources' gradients for its outputs.
Graph gradient_graph(Graph graph, const GradientRequest& request);

ValueIds floating_trainables(const Graph& graph);

}  // namespace ndg::core

#pragma once

#include "ir/graph.h"

namespace ndg::core {

// This is the graph of a training step, up to the gradients. After the source's own inputs it takes the weights, and
// then the statistics, and last a float32 factor for the gradients if it `scales_losses`. It gives the gradient of each
// weight, the next value of each statistic, the sum of each loss, and the `carried` values.
struct StepGraph {
  StepGraph(Graph source, const ValueIds& frozen, const ValueIds& sparse, bool scales_losses, const ValueIds& carried);

  Graph graph;
  ValueIds weights;     // These are the floating trainables that the losses depend on.
  ValueIds statistics;  // Ops update these for themselves.
};

}  // namespace ndg::core

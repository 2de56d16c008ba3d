#pragma once

#include "ir/graph.h"

namespace ndg::core {

// The graph of a training step, up to the gradients. After the source's own inputs it takes the weights, and then the
// statistics. It gives the gradient of each weight, the next value of each statistic, and the sum of each loss.
struct StepGraph {
  StepGraph(Graph source, const ValueIds& frozen, const ValueIds& sparse);

  Graph graph;
  ValueIds weights;     // The floating trainables that the losses depend on.
  ValueIds statistics;  // What ops update for themselves.
};

}  // namespace ndg::core

// A weight is best rounded along the axis that is summed over, and only a trace of its readers tells which that is.
#pragma once

#include <map>

#include "ir/graph.h"

namespace ndg::core {

// These are axes of the weight as the graph holds it.
struct WeightUse {
  // Each index along this axis gives results of its own: a matmul's column, a filter, or an embedding's row.
  int64_t channel_axis;
  bool is_convolution;
};

// Returns the first use of each of the weights that reaches a matmul, a convolution or a gather through views and
// casts.
std::map<ValueId, WeightUse> find_weight_uses(const Graph& graph, const ValueIds& weights);

}  // namespace ndg::core

#pragma once

#include "ir/graph.h"

namespace ndg::core::onnx {

// A random op with a seed would draw the same on every trip of a loop. So each loop that holds one is made to count its
// trips, and the op is given the count as its input `trip`.
void number_trips_for_seeded_draws(Graph& graph);

}  // namespace ndg::core::onnx

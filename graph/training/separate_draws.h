// Runs a traced graph in two parts: its random draws, and all the rest. The second is pure, and so has a gradient.
// A draw that depends on the inputs, or is made in a loop, stays in the second.
#pragma once

#include "ir/builder.h"

namespace ndg::core {

// Returns all the draws, as one vector.
Var make_draws(Builder& builder, Graph graph, const Vars& inputs);
// Gives the graph's outputs. If `draws` is absent, it makes its own.
Vars run_with_draws(Builder& builder, Graph graph, Vars inputs, const Var& draws);

}  // namespace ndg::core

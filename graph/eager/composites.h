#pragma once

#include "graph/eager/dispatch.h"

namespace ndg::core {

// Traces a composite into a graph and runs that. The graph is kept, and serves every shape that meets its guards.
Values run_composite(const Call& call, const Values& inputs, const RunOptions& options);

// The graph's inputs are the present ones of the call, and declare nothing.
Graph graph_of_one_node(const Call& call);

}  // namespace ndg::core

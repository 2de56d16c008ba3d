#pragma once

#include "graph/eager/dispatch.h"

namespace ndg::core {

// Traces a composite into a graph and runs that. The graph is kept, and serves every shape that meets its guards.
Values run_composite(const Call& call, const Values& inputs, const RunOptions& options);

// Gives the builder an input of the type of each of the call's, and returns the op's results on those.
Vars call_on_new_inputs(const Call& call, Builder& builder);
// The graph's inputs are the present ones of the call, and declare nothing.
Graph graph_of_one_node(const Call& call);

// Calls of one key differ only in their inputs' sizes, so one trace serves all that meet its guards.
std::string trace_key(const Call& call);
// Lists those sizes in the order in which symbolic_inputs makes a symbol for each.
std::vector<int64_t> input_sizes(const Call& call);
Vars symbolic_inputs(const Call& call, SizeTrace& sizes, Builder& builder);

}  // namespace ndg::core

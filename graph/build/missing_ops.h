// A reader puts a node that cannot run in the place of each that it does not support. One error can then count them
// all, and a caller that allows them can still describe the graph, and compute what does not depend on them.
#pragma once

#include "ir/graph.h"

namespace ndg::core {

// `reason` says what is not supported, as in "unknown op 'Foo'".
Node missing_node(std::string name, std::string op, std::string reason, ValueIds inputs, ValueIds outputs);
// Returns the name that the file gave a node's op, whether or not that op is missing.
std::string_view saved_op_name(const Node& node);

struct MissingOp {
  std::string reason;
  int64_t nodes;
  std::string first_node;  // This describes the node, with its op.
};

// Regions are searched too. The commonest reason comes first.
std::vector<MissingOp> missing_ops(const Graph& graph);
// Fails as unsupported, in a few lines, if there are any.
void refuse_missing_ops(const Graph& graph);

}  // namespace ndg::core

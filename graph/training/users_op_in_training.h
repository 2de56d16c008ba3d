// A user's op has a body only once its types are known. So in training it becomes ops that switch each body's dropouts
// and batch norms as they trace it.
#pragma once

#include "graph/custom/user_ops.h"
#include "graph/training/modes.h"

namespace ndg::core {

struct UsersOpInTraining {
  // The node has all its op's inputs, absent or not, and `storage` runs parallel to them.
  UsersOpInTraining(const Graph& graph, const Node& node, const std::vector<Storage>& storage);

  // These are the inputs that are running statistics.
  std::vector<size_t> updated;
  // From the node's inputs, this op gives all the body's draws as one vector. It is null if the body has none.
  const OpDecl* drawing_op = nullptr;
  // This op takes the node's inputs and then any draws, so its gradient sees those too. It gives the next value of each
  // statistic, and then the node's results.
  const OpDecl* op = nullptr;
};

// This checks a gradient that a builder added. Such a gradient traces the op as in inference, and so would not match a
// step's own results.
void expect_no_modes(const UserOp& op, const Node& node, const std::vector<Storage>& storage);

}  // namespace ndg::core

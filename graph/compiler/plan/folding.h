// What follows from sizes alone, such as a causal mask or a table of positions, would cost a GPU a launch for each
// node on every run. So the host computes it with the plan.
#pragma once

#include "graph/compiler/plan/planner.h"

namespace ndg::core {

// Returns false, and does nothing, unless the current node is pure, small, and reads only constants.
bool fold_node(Planner& planner);

}  // namespace ndg::core

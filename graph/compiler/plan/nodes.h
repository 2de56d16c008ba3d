// How each kind of node becomes steps of a plan.
#pragma once

#include "graph/compiler/plan/planner.h"

namespace ndg::core {

// Both plan the planner's current node. The second takes a While or an If that a composite made.
void plan_node(Planner& planner);
void plan_regions(Planner& planner);

}  // namespace ndg::core

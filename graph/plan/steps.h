// How each kind of node becomes steps of a plan.
#pragma once

#include "graph/plan/planner.h"

namespace ndg::core {

void plan_node(Planner& planner);

// The outputs have the shape of the loop, or lack its reduced axes.
void plan_program(Planner& planner, std::string_view label, const Program& program, const Shape& shape,
                  const Values& inputs, const Values& outputs);

// A While or an If that a composite made.
void plan_regions(Planner& planner);
// One of the CPU's layers, or a pooling that suits them. It returns false for any other node.
bool plan_layer(Planner& planner);

}  // namespace ndg::core

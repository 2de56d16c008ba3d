// How each kind of node becomes steps of a plan.
#pragma once

#include "graph/compiler/plan/planner.h"

namespace ndg::core {

void plan_node(Planner& planner);

void plan_loop(Planner& planner);
// The outputs have the shape of the loop, or lack its reduced axes. The arrays may be of other dtypes than the formula.
void plan_program(Planner& planner, std::string_view label, const Program& written, const Shape& shape,
                  const Values& inputs, const Values& outputs);

// A While or an If that a composite made.
void plan_regions(Planner& planner);
// These return false for a node that is none of the device's layers.
bool plan_cpu_layer(Planner& planner);
bool plan_gpu_layer(Planner& planner);

}  // namespace ndg::core

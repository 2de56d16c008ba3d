// Under a half precision, a GPU keeps in that type only what its layers read and write. Loops still compute in
// float32, and whatever no layer touches, such as a coordinate or a total, stays in it.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "loops/program.h"

namespace ndg::core {

// For each value, whether its node is to write it in the half type.
std::vector<bool> find_narrow_values(const Graph& graph, SizeBinding sizes);

// Whether an op's result has the type in which its first input is kept.
bool keeps_stored_type(const OpDecl& op);

// The same formula, over arrays of other dtypes than it was written for. A finite float32 stays finite as a float16.
Program for_stored_types(const Program& program, const Values& inputs, const Values& outputs);

}  // namespace ndg::core

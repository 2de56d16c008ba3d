// Under mixed precision, a plan keeps in the half type only what its GEMMs, convolutions and attention read and write.
// Loops still compute in float32, and whatever none of those touches, such as a coordinate or a total, stays in it.
#pragma once

#include <functional>

#include "ir/graph.h"
#include "loops/program.h"

namespace ndg::core {

// Tells for each value whether its node is to write it in the half type, and for each input whether it is read in that.
std::vector<bool> find_half_values(const Graph& graph, SizeBinding sizes);

// Returns the same formula over arrays of other dtypes than it was written for. A finite float32 stays finite as a
// float16.
Program for_stored_types(const Program& program, const Values& inputs, const Values& outputs);
// Returns the formula with its results rounded to their stored dtypes already, so that one that is too large becomes
// infinite. A gradient must, since that is how loss scaling finds that its scale is too high.
Program without_saturation(const Program& program, const std::function<DType(size_t output)>& stored);

Program identity_program(DType dtype);

}  // namespace ndg::core

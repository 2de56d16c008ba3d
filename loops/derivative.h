// Reverse mode on formulas.
#pragma once

#include <optional>

#include "loops/program.h"

namespace ndg::core {

// An input of a derivative: the gradient at one of the formula's outputs.
struct Upstream {
  size_t output;
  size_t input;
  DType dtype;
};

// A formula of the same inputs and the upstream gradients, for the gradient of one input at each index of the loop.
// Nothing if no path of floating values joins them. Fails for a primitive on such a path that has no derivative.
std::optional<Program> derivative(const Program& program, size_t input, std::span<const Upstream> upstream);

}  // namespace ndg::core

// This is reverse-mode automatic differentiation of formulas.
#pragma once

#include <optional>

#include "loops/program.h"

namespace ndg::core {

// An Upstream is an input of a derivative that holds the gradient at one of the formula's outputs.
struct Upstream {
  size_t output;
  size_t input;
  DType dtype;
};

// Returns a formula of the same inputs and the upstream gradients, which gives the gradient of one input at each index
// of the loop. Returns nothing if no path of floating values joins that input to an output, and fails if a primitive on
// such a path has no derivative.
std::optional<Program> derivative(const Program& program, size_t input, std::span<const Upstream> upstream);

}  // namespace ndg::core

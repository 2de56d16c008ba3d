#pragma once

#include "loops/program.h"

namespace ndg::core {

// Returns whether a formula is discontinuous, so that the last bit of a float can change its result by a whole step: at
// a comparison, a rounding to whole numbers or a cast to an integer. A formula that only chooses a branch at a literal,
// as a leaky ReLU does, or that clamps a value to a parameter, is continuous.
bool jumps(const Program& program);

}  // namespace ndg::core

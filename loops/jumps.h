#pragma once

#include "loops/program.h"

namespace ndg::core {

// Whether the last bit of a float can change a formula's result by a whole step: at a comparison, a rounding to whole
// numbers or a cast to an integer. One that only chooses a branch at a literal, as a leaky ReLU does, or that limits a
// value to a parameter, is continuous.
bool jumps(const Program& program);

}  // namespace ndg::core

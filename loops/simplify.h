// What an engine or a pass can spare of a finished formula.
#pragma once

#include "loops/program.h"

namespace ndg::core {

// Computes each value once, which is CSE.
Program without_repeats(const Program& program);

// Tells whether a program reduces in one pass, and also has outputs of elements, none of which needs a total.
bool stores_without_totals(const Program& program);

}  // namespace ndg::core

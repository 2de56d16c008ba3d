#pragma once

#include "loops/loops.h"

namespace ndg::core::cuda {

// Queues the program on the launch's card, as a kernel generated for its dtypes and layouts.
void run(const Program& program, const Launch& launch);
// See CompilingAhead. Of the views' addresses, only the alignment counts.
void announce(const Program& program, const Launch& launch);

}  // namespace ndg::core::cuda

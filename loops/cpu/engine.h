#pragma once

#include "loops/loops.h"

namespace ndg::core::cpu {

// Cuts the loops into tiles, and shares them among threads. No result depends on the number of threads.
void run(const Program& program, const Launch& launch);

}  // namespace ndg::core::cpu

#pragma once

#include "helpers/trees.h"

namespace ndg::core::helpers::cpu {

void run_forest(const Forest& forest);

// Runs many float32 rows through a sum of small trees, with SIMD. It returns false, with nothing done, for any other.
bool try_small_trees(const Forest& forest);

}  // namespace ndg::core::helpers::cpu

#pragma once

#include "graph/compiler/plan/planner.h"

namespace ndg::core {

// Folds the current node, which is a loop of constants, if its matrices are the same along each diagonal (Toeplitz), as
// causal masks and sliding windows are. The result is a view of one element for each diagonal, so a mask of thousands
// of tokens costs neither time nor memory. Returns false if it has done nothing.
bool fold_along_diagonals(Planner& planner, const Loop& loop);

}  // namespace ndg::core

// Finds NaN and infinities in floating arrays, and in the entries of sparse matrices.
#pragma once

#include "graph/training/batches.h"
#include "loops/formula.h"

namespace ndg::core {

// A flaw is 0 for a finite number, and NaN for any other. A sum of these is several times quicker than comparisons are.
inline Expr flaw_in(const Expr& x) { return cast(x, compute_type(x.dtype())) * 0; }

// Returns false if the batches cannot take the values.
bool add_finite_check(Batches& batches, const Values& values, Device device);
// This waits for the device once, however many values there are.
bool are_finite(const Values& values, Device device);
// Says whether each element is finite or unchanged. A mask that holds -inf may be among a model's weights.
bool stays_finite(const NDArray& before, const Value& after, Device device);

}  // namespace ndg::core

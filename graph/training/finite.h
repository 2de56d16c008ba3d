// Finds NaN and infinities in floating arrays, and in the entries of sparse matrices.
#pragma once

#include "ir/value.h"

namespace ndg::core {

// This waits for the device once, however many values there are.
bool are_finite(const Values& values, Device device);
// Says whether each element is finite or unchanged. A mask that holds -inf may be among a model's weights.
bool stays_finite(const NDArray& before, const Value& after, Device device);

}  // namespace ndg::core

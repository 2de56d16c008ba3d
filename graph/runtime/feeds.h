#pragma once

#include "ir/graph.h"

namespace ndg::core {

// Fails for an element that a cast would turn into another number, as opposed to rounding it.
void check_cast(const Value& value, DType to);

// Returns a caller's value as a run on `device` takes it for an input. It is cast to the declared dtype, which may
// round it if that is floating. A wrong shape is an error, and so is an element that the cast would turn into another
// number.
Value admit_feed(const ValueInfo& input, const Value& feed, Device device);

}  // namespace ndg::core

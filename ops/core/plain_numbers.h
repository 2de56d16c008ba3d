// The one rule for a plain number, such as the 2 of `x * 2`, which has no dtype of its own.
#pragma once

#include <span>

#include "libnd4j/array/scalar.h"

namespace ndg::core {

// Returns the dtype that a number takes beside arrays of these dtypes, so that it neither widens a result nor loses its
// value. That is the first floating one, or for an integer the first integer one that holds it. Otherwise an integer is
// int64 (or past that uint64), and any other number float32. One that would overflow a floating dtype takes a wider
// one.
DType dtype_beside(const Scalar& number, std::span<const DType> dtypes);

}  // namespace ndg::core

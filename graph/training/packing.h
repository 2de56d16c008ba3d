// These pack several arrays into one vector on the CPU, which is how they cross a network and are added up.
#pragma once

#include <span>

#include "ir/value.h"

namespace ndg::core {

// Returns float32, unless one of the arrays is float64.
DType packed_dtype(const Values& arrays);
int64_t packed_size(const Values& arrays);

// The vector holds each array times its factor, in C order, one after another.
NDArray pack(const Values& arrays, std::span<const double> factors, DType dtype);
// Returns copies of the vector's first parts, with the dtypes and shapes of some arrays.
Values unpack(const NDArray& vector, const Values& like, Device device);

}  // namespace ndg::core

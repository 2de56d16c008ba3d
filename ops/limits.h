#pragma once

#include "libnd4j/array/scalar.h"

namespace ndg::core {

inline double largest_finite(DType floating_type) { return info_of(floating_type).max_finite; }

}  // namespace ndg::core

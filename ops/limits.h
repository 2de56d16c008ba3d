#pragma once

#include <cfloat>

#include "libnd4j/array/scalar.h"

namespace ndg::core {

inline double largest_finite(DType floating_type) {
  switch (floating_type) {
    case DType::Float16: return 0x1.FFCp15;
    case DType::BFloat16: return 0x1.FEp127;
    case DType::Float32: return FLT_MAX;
    default: return DBL_MAX;
  }
}

}  // namespace ndg::core

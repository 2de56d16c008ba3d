#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

// A blocked product for the compute types that oneDNN lacks: float64 and the integers.
void gemm(const Gemm& product);

}  // namespace ndg::core::helpers::cpu

#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

// Takes any of the five compute types. float32 goes to SGEMM's micro-kernels.
void gemm(const Gemm& problem);

}  // namespace ndg::core::helpers::cpu

#pragma once

#include <string>

#include "loops/cuda/kernel_cache.h"
#include "loops/cuda/kernel_plan.h"

namespace ndg::core::cuda {

// Prints a program as CUDA source for the JIT. Only numbers and the engine's own names go into the source, never a
// user's text.
Source kernel_source(const Program& program, const LoopNest& nest, const KernelPlan& plan);

}  // namespace ndg::core::cuda

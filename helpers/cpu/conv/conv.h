#pragma once

#include "helpers/problems.h"

namespace ndg::core::helpers::cpu {

// For float32 images whose channels are planes, each with filters of its own, and a window that moves by 1. oneDNN
// would turn both images to channels last, which takes longer than the work. It returns false for any other.
bool convolve_planes(const Convolution& convolution);

}  // namespace ndg::core::helpers::cpu

#pragma once

#include "libnd4j/view.h"

namespace ndg::core::helpers {

// Multiplies the matrices in the last two axes. The axes before them broadcast to the result's, whose dtype is that of
// the arithmetic.
void matmul(Device device, const View& a, const View& b, const View& result);

}  // namespace ndg::core::helpers

#pragma once

#include "libnd4j/array/view.h"

namespace ndg::core::helpers {

// Transforms along the next to last axis. The last has the real and the imaginary part. Neither direction is scaled.
void fft(Device device, const View& input, bool inverse, const View& output);

}  // namespace ndg::core::helpers

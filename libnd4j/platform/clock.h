#pragma once

#include <cstdint>

namespace ndg::core {

// Reads a monotonic clock that ticks only every few milliseconds, and is several times cheaper than the standard ones.
int64_t coarse_nanoseconds();

}  // namespace ndg::core

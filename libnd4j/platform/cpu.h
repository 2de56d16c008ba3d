#pragma once

#include <cstdint>

namespace ndg::core {

// Returns the size of one core's L2 cache, or 0 if the system does not know it.
int64_t l2_cache_bytes();

}  // namespace ndg::core

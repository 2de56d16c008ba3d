#include "libnd4j/platform/cpu.h"

#include <unistd.h>

#include <algorithm>

namespace ndg::core {

int64_t l2_cache_bytes() { return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0); }

}  // namespace ndg::core

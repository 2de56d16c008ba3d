// These statuses of the C interface come from a host's own code or limits.
#pragma once

#include "libnd4j/error.h"

namespace ndg::core {

inline constexpr Status kCallbackFailed{7};
inline constexpr Status kInterrupted{8};

}  // namespace ndg::core

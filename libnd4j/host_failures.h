// The statuses of the C interface that only a host's own code gives. The engine passes them on.
#pragma once

#include "libnd4j/error.h"

namespace ndg::core {

inline constexpr Status kCallbackFailed{7};
inline constexpr Status kInterrupted{8};

}  // namespace ndg::core

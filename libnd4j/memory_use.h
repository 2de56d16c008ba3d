// How much of a device's memory the engine holds, and a cap on that.
#pragma once

#include <cstdint>

#include "libnd4j/device.h"

namespace ndg::core {

// In bytes. A cap of 0 is none.
struct MemoryUse {
  int64_t cap;
  int64_t live;
  int64_t peak;
  int64_t cached;
};

MemoryUse memory_use(Device device);
// It also starts the peak afresh.
void set_memory_cap(Device device, int64_t bytes);
void trim_memory(Device device);

}  // namespace ndg::core

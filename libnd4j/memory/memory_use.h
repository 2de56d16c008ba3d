// How much of a device's memory the engine holds, a cap on that, and what makes way under it.
#pragma once

#include <cstdint>
#include <string_view>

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
// It evicts what it can of any excess, and starts the peak afresh.
void set_memory_cap(Device device, int64_t bytes);
void trim_memory(Device device);
// It changes with each of those two calls, after which work that did not fit is worth trying again.
int64_t memory_epoch();

// "lru", "lfu" or "fewest_evictions".
void set_eviction_policy(Device device, std::string_view name);
int64_t evictions_from(Device device);

}  // namespace ndg::core

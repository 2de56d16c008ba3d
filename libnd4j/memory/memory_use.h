// These calls report and limit how much of a device's memory the engine holds.
#pragma once

#include <cstdint>
#include <string_view>

#include "libnd4j/device.h"

namespace ndg::core {

// All four are in bytes. A cap of 0 means that there is none.
struct MemoryUse {
  int64_t cap;
  int64_t live;
  int64_t peak;
  int64_t cached;
};

MemoryUse memory_use(Device device);
// Evicts what it can of any excess over the new cap, and resets the peak.
void set_memory_cap(Device device, int64_t bytes);
void trim_memory(Device device);
// The epoch changes with each new cap and each trim, after which work that did not fit is worth trying again.
int64_t memory_epoch();

// The name is "lru", "lfu" or "fewest_evictions".
void set_eviction_policy(Device device, std::string_view name);
int64_t evictions_from(Device device);

}  // namespace ndg::core

// libgomp, OpenBLAS and oneDNN end the process when the system refuses them a thread or memory. So the engine asks
// first.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ndg::core {

// The process may change these resource limits at any time.
struct SystemLimits {
  uint64_t address_space = 0;
  uint64_t data = 0;
  uint64_t threads = 0;

  static SystemLimits current();
  bool operator==(const SystemLimits&) const = default;
};

// Returns whether a mapping of an ordinary size can be refused, because of a resource limit or strict overcommit.
bool is_memory_limited();
bool can_map(size_t bytes);
// Fails unless that much can be mapped, once the pool has given up its unused blocks.
void require_room(size_t bytes, const char* user);

// Starts up to `wanted` threads at once, ends them, and returns their count. Nothing else tells of all the limits: the
// user's, the container's and the system's.
int count_startable_threads(int wanted, size_t stack_bytes);

}  // namespace ndg::core

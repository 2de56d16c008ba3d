#include "libnd4j/platform/system_limits.h"

#include "libnd4j/platform/pages.h"

namespace ndg::core {

// Windows has no limit on threads but the memory for their stacks, which is committed as it is used.
int count_startable_threads(int wanted, size_t /*stack_bytes*/) { return wanted; }

// Windows commits memory as it is allocated, but the page file grows to cover it.
bool is_memory_limited() { return false; }

bool can_map(size_t bytes) {
  void* pages = map_pages(bytes);
  if (pages != nullptr) unmap_pages(pages, bytes);
  return pages != nullptr;
}

}  // namespace ndg::core

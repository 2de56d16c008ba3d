#include "libnd4j/platform/system_limits.h"

#include "libnd4j/error.h"
#include "libnd4j/memory/memory.h"

namespace ndg::core {

void require_room(size_t bytes, const char* user) {
  if (can_map(bytes)) return;
  trim_host_memory();
  if (!can_map(bytes))
    fail(Status::OutOfMemory, "out of memory: {} needs room for {} bytes, which the process's limits do not leave",
         user, bytes);
}

}  // namespace ndg::core

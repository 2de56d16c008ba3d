#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "libnd4j/device.h"

namespace ndg::core {

// An uninitialised block from a device's pool, aligned to 64 bytes or more. A device block may be dropped while
// queued work still uses it, since whatever takes it next runs later on the same stream.
class Memory {
 public:
  Memory() = default;
  Memory(Device device, size_t bytes);

  std::byte* data() const { return block_.get(); }

 private:
  struct Release {
    Device device;
    size_t bytes;
    void operator()(std::byte* block) const noexcept;
  };

  std::unique_ptr<std::byte, Release> block_;
};

// Returns the host pool's unused blocks to the system.
void trim_host_memory();
// How many blocks this thread has asked for, from the pools or elsewhere.
int64_t blocks_allocated();

// Host memory for one kernel's tiles, which this thread keeps from call to call. It lasts until the next call for the
// same use on this thread.
enum class WorkspaceUse { Tiles, Panels };
std::byte* thread_workspace(WorkspaceUse use, size_t bytes);

}  // namespace ndg::core

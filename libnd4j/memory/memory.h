#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "libnd4j/device.h"

namespace ndg::core {

// Memory owns an uninitialised block from a device's pool, aligned to 64 bytes or more. A GPU's block may be dropped
// while queued work still uses it, since whatever takes it next runs later on the same stream.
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
// Returns how many blocks this thread has asked for, from the pools or elsewhere.
int64_t blocks_allocated();

// A workspace is host memory for one kernel's tiles, which this thread keeps from call to call. It is valid until this
// thread next asks for one of the same use.
enum class WorkspaceUse { Tiles, Panels };
std::byte* thread_workspace(WorkspaceUse use, size_t bytes);

}  // namespace ndg::core

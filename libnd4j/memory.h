#pragma once

#include <cstddef>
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

}  // namespace ndg::core

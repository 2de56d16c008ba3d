#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "libnd4j/device.h"

namespace ndg::core::helpers::cuda {

struct BlockCopy {
  const std::byte* from;
  std::byte* to;
  int64_t bytes;
};

// Copies within one GPU, many blocks to a launch.
void copy_blocks(Device device, std::span<const BlockCopy> copies);

}  // namespace ndg::core::helpers::cuda

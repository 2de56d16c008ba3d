// GPU memory that another library uses too. That library may queue work on any stream, and reuses freed memory at once.
#pragma once

#include <memory>

#include "libnd4j/memory/memory.h"

namespace ndg::core {

// Keeps another library's memory alive. It lets go only once all later work must wait for what we have queued.
std::shared_ptr<void> borrowed_on(Device device, std::shared_ptr<void> owner);

// Keeps our memory alive. It goes back to the pool only once our later work must wait for what anyone has queued.
std::shared_ptr<void> lent_on(Device device, Memory&& memory);

}  // namespace ndg::core

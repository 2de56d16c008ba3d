// These calls hold GPU memory that another library uses too. That library may queue work on any stream, and reuses
// freed memory at once.
#pragma once

#include <memory>

#include "libnd4j/memory/memory.h"

namespace ndg::core {

// Keeps another library's memory alive. The memory is released only once every stream has been made to wait for the
// work that we have queued.
std::shared_ptr<void> borrowed_on(Device device, std::shared_ptr<void> owner);

// Keeps our memory alive. The memory returns to the pool only once our stream has been made to wait for the work that
// every other has queued.
std::shared_ptr<void> lent_on(Device device, Memory&& memory);

}  // namespace ndg::core

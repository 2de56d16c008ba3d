// The engine recurses over nested regions and ops, and OpenBLAS has frames of many kilobytes, while a host may call on
// a thread with very little stack. Such a thread does the engine's work on a second stack, and the host's on its own,
// whose bounds a JVM or an interpreter checks.
#pragma once

#include <cstddef>
#include <functional>

namespace ndg::core {

inline constexpr size_t kSecondStackBytes = 8 << 20;
inline constexpr size_t kEnoughStackBytes = 4 << 20;

// Throws std::bad_alloc, with nothing done, if the thread needs a second stack and cannot have one.
void on_large_stack(const std::function<void()>& action);
void on_hosts_stack(const std::function<void()>& action);

}  // namespace ndg::core

// These hooks run when the process forks, and when a thread ends.
#pragma once

#include <cstdint>

namespace ndg::core {

struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

// The `before` handlers run from the last registered to the first, and the others run from the first to the last.
void on_fork(const ForkHandlers& handlers);

// A ThreadKey holds one pointer for each thread, which is null at first. When a thread ends with a pointer set,
// `on_thread_end` is called with it. Unlike a thread_local's destructor, it is called again if later clean-up sets
// the pointer again. The key is never freed, so make it a global.
class ThreadKey {
 public:
  explicit ThreadKey(void (*on_thread_end)(void*));

  void* get() const;
  // Returns false if memory has run out.
  [[nodiscard]] bool set(const void* pointer) const;

 private:
  uintptr_t key_;
};

}  // namespace ndg::core

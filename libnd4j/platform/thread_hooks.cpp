#include "libnd4j/platform/thread_hooks.h"

#include <pthread.h>

namespace ndg::core {

void on_fork(const ForkHandlers& handlers) { pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child); }

ThreadKey::ThreadKey(void (*on_thread_end)(void*)) {
  pthread_key_t key{};
  pthread_key_create(&key, on_thread_end);
  key_ = key;
}

void* ThreadKey::get() const { return pthread_getspecific(static_cast<pthread_key_t>(key_)); }

bool ThreadKey::set(const void* pointer) const {
  return pthread_setspecific(static_cast<pthread_key_t>(key_), pointer) == 0;
}

}  // namespace ndg::core

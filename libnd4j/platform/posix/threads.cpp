#include <pthread.h>

#include "libnd4j/platform/system.h"
#include "libnd4j/platform/thread_hooks.h"

namespace ndg::core {

void on_fork(const ForkHandlers& handlers) { pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child); }

bool os::start_thread(void* (*run)(void*), void* context, size_t stack_bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, &attributes, run, context) == 0;
  pthread_attr_destroy(&attributes);
  return has_started;
}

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

#include <process.h>

#include <new>
#include <utility>
#include <vector>

#include "libnd4j/platform/system.h"
#include "libnd4j/platform/thread_hooks.h"
#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {
namespace {

// Keys are made while the library loads, which holds up the end of every thread. So the list needs no lock.
std::vector<std::pair<DWORD, void (*)(void*)>>& keys() {
  static auto* const all = new std::vector<std::pair<DWORD, void (*)(void*)>>;
  return *all;
}

// Nothing is cleaned up as the process exits, since the other threads have been killed by then, and may have held
// locks.
void NTAPI end_keys(void* /*library*/, DWORD reason, void* /*unused*/) {
  for (bool may_be_set = reason == DLL_THREAD_DETACH; std::exchange(may_be_set, false);) {
    for (const auto& [key, on_thread_end] : keys()) {
      void* const pointer = TlsGetValue(key);
      if (pointer == nullptr) continue;
      TlsSetValue(key, nullptr);
      on_thread_end(pointer);
      may_be_set = true;
    }
  }
}

// The loader calls these sections' functions in the order of their names, so this one follows thread_local's
// destructors.
[[gnu::section(".CRT$XLY"), gnu::used]] constexpr PIMAGE_TLS_CALLBACK kEndKeys = end_keys;

}  // namespace

// FlsAlloc takes a callback itself, but its values belong to a fiber, and a thread of ours may have two.
ThreadKey::ThreadKey(void (*on_thread_end)(void*)) : key_(TlsAlloc()) { keys().emplace_back(key_, on_thread_end); }

void* ThreadKey::get() const { return TlsGetValue(key_); }

bool ThreadKey::set(const void* pointer) const { return TlsSetValue(key_, const_cast<void*>(pointer)) != 0; }

// A process on Windows cannot fork.
void on_fork(const ForkHandlers& /*handlers*/) {}

bool os::start_thread(void* (*run)(void*), void* context, size_t stack_bytes) {
  struct Start {
    void* (*run)(void*);
    void* context;
  };
  const auto begin = [](void* given) -> unsigned {
    const std::unique_ptr<Start> start(static_cast<Start*>(given));
    start->run(start->context);
    return 0;
  };
  auto* const start = new (std::nothrow) Start{run, context};
  if (start == nullptr) return false;
  const uintptr_t thread =
      _beginthreadex(nullptr, stack_bytes, begin, start, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread == 0) delete start;
  return thread != 0 && CloseHandle(reinterpret_cast<HANDLE>(thread)) != 0;  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace ndg::core

// On Windows the second stack is a fiber, since exceptions and stack probes go by bounds that the system keeps. An
// exception cannot unwind from one fiber into another, so it is caught and thrown again.
#include "libnd4j/platform/stacks.h"

#include <exception>
#include <new>
#include <utility>

#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {
namespace {

struct Request {
  const std::function<void()>& action;
  std::exception_ptr failure{};
  bool is_done = false;
};

struct Fibers {
  void* hosts = nullptr;  // This is null unless a call has switched.
  void* second = nullptr;
  bool is_on_second = false;
  bool is_ending = false;
  Request* waiting = nullptr;
};
thread_local Fibers fibers;

void delete_second() {
  if (fibers.second != nullptr) DeleteFiber(std::exchange(fibers.second, nullptr));
}

// Another destructor may call the engine after this one has run. Each such call then has a fiber of its own.
struct ThreadEnd {
  ~ThreadEnd() {
    fibers.is_ending = true;
    if (!fibers.is_on_second) delete_second();
  }
};

void switch_fibers() {
  fibers.is_on_second = !fibers.is_on_second;
  SwitchToFiber(fibers.is_on_second ? fibers.second : fibers.hosts);
}

void serve_request() {
  Request& request = *std::exchange(fibers.waiting, nullptr);
  try {
    request.action();
  } catch (...) {
    request.failure = std::current_exception();
  }
  request.is_done = true;
}

// Calls nest, so this fiber serves the other's requests while it waits for its own.
void run_on_other_fiber(const std::function<void()>& action) {
  Request request{action};
  fibers.waiting = &request;
  for (switch_fibers(); !request.is_done; switch_fibers()) serve_request();
  if (request.failure) std::rethrow_exception(request.failure);
}

void WINAPI serve_for_ever(void* /*unused*/) {
  for (;; switch_fibers()) serve_request();
}

// Only a fiber can switch to another, so the host's thread is one for the length of its outermost call.
class Switchable {
 public:
  Switchable() {
    if (fibers.second == nullptr) fibers.second = CreateFiberEx(0, kSecondStackBytes, 0, serve_for_ever, nullptr);
    if (fibers.second == nullptr) throw std::bad_alloc();
    thread_local const ThreadEnd thread_end;
    fibers.hosts = was_fiber_ ? GetCurrentFiber() : ConvertThreadToFiber(nullptr);
    if (fibers.hosts == nullptr) throw std::bad_alloc();
  }
  ~Switchable() {
    fibers.hosts = nullptr;
    if (!was_fiber_) ConvertFiberToThread();
    if (fibers.is_ending) delete_second();
  }
  Switchable(const Switchable&) = delete;
  Switchable& operator=(const Switchable&) = delete;

 private:
  bool was_fiber_ = IsThreadAFiber() != 0;
};

bool hosts_stack_is_large() {
  ULONG_PTR low = 0;
  ULONG_PTR high = 0;
  GetCurrentThreadStackLimits(&low, &high);
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) >= low + kEnoughStackBytes;
}

}  // namespace

void on_large_stack(const std::function<void()>& action) {
  if (fibers.is_on_second) return action();
  if (fibers.hosts != nullptr) return run_on_other_fiber(action);
  if (hosts_stack_is_large()) return action();
  const Switchable switchable;
  run_on_other_fiber(action);
}

void on_hosts_stack(const std::function<void()>& action) {
  fibers.is_on_second ? run_on_other_fiber(action) : action();
}

}  // namespace ndg::core

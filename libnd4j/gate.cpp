#include "libnd4j/gate.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <thread>
#include <tuple>
#include <utility>

#include "libnd4j/platform/stacks.h"
#include "libnd4j/platform/thread_hooks.h"

namespace ndg::core {
namespace {

using namespace std::chrono_literals;

// A thread that is stuck, as in reading a pipe, must not stop its process from ever forking.
constexpr auto kForkTimeout = 60s;

// The count of the threads inside is sharded, so that they do not contend for one cache line.
struct alignas(64) Counter {
  std::atomic<int> inside = 0;
};
std::array<Counter, 32> counters;
std::atomic<size_t> callers_so_far = 0;
std::atomic<int> is_shut = 0;

struct Dropped {
  std::shared_ptr<void> owned;
  Dropped* next = nullptr;
};

struct Caller {
  Counter* counter = nullptr;
  bool is_inside = false;
  int unpaused = 0;
  int times_shut = 0;
  Dropped* dropped = nullptr;

  void enter() {
    if (counter == nullptr) arrive();
    for (++counter->inside; is_shut != 0 && times_shut == 0; ++counter->inside) {
      --counter->inside;
      is_shut.wait(1);
    }
    is_inside = true;
  }

  void leave() {
    is_inside = false;
    --counter->inside;
    free_dropped();
  }

  void free_dropped() {
    while (dropped != nullptr && !is_inside && unpaused == 0) delete std::exchange(dropped, dropped->next);
  }

  void arrive() {
    const size_t number = callers_so_far++;
    counter = &counters.at(number % counters.size());
    if (number == 0) shut_gate_first_at_fork();
    // The C++ runtime allocates a thread's state at its first exception, and aborts if memory has run out by then.
    std::ignore = std::current_exception();
  }

  bool shut(std::chrono::milliseconds timeout) {
    if (times_shut++ > 0) return false;
    if (is_inside) --counter->inside;
    while (is_shut.exchange(1) != 0) is_shut.wait(1);
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (std::ranges::any_of(counters, [](const Counter& each) { return each.inside != 0; })) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(50us);
    }
    return true;
  }

  void open() {
    if (--times_shut > 0) return;
    if (is_inside) ++counter->inside;
    is_shut = 0;
    is_shut.notify_all();
  }
};
thread_local Caller caller;

// A Crossing takes the thread to one side of the gate, and its destructor takes the thread back.
class Crossing {
 public:
  explicit Crossing(bool inward) : own_(caller), is_needed_(own_.is_inside != inward) { cross(); }
  ~Crossing() { cross(); }
  Crossing(const Crossing&) = delete;
  Crossing& operator=(const Crossing&) = delete;

 private:
  void cross() {
    if (is_needed_) own_.is_inside ? own_.leave() : own_.enter();
  }

  Caller& own_;
  bool is_needed_;
};

}  // namespace

void inside_engine(const std::function<void()>& action) {
  const Crossing crossing(true);
  on_large_stack(action);
}

void outside_engine(const std::function<void()>& action) {
  on_hosts_stack([&] {
    const Crossing crossing(false);
    action();
  });
}

std::shared_ptr<void> dropped_outside(std::shared_ptr<void> owned) {
  if (owned.use_count() == 0) return owned;
  void* const pointer = owned.get();
  const auto drop = [](Dropped* dropped) {
    dropped->next = std::exchange(caller.dropped, dropped);
    caller.free_dropped();
  };
  return {std::shared_ptr<Dropped>(new Dropped{std::move(owned)}, drop), pointer};
}

bool pause_if_asked() {
  if (caller.unpaused > 0) return false;
  if (is_shut.load(std::memory_order_relaxed) != 0) outside_engine([] {});
  return true;
}

Unpaused::Unpaused() { ++caller.unpaused; }

Unpaused::~Unpaused() {
  --caller.unpaused;
  caller.free_dropped();
}

ShutGate::ShutGate(std::chrono::milliseconds timeout) : is_alone_(caller.shut(timeout)) {}

ShutGate::~ShutGate() { caller.open(); }

void shut_gate_first_at_fork() {
  const auto open_in_child = [] {
    for (Counter& counter : counters) counter.inside = 0;
    caller.open();
  };
  on_fork({.before = [] { caller.shut(kForkTimeout); }, .in_parent = [] { caller.open(); }, .in_child = open_in_child});
}

}  // namespace ndg::core

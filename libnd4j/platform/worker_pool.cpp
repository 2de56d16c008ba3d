#include "libnd4j/platform/worker_pool.h"

#include <mutex>
#include <new>
#include <utility>

#include "libnd4j/platform/spin_wait.h"
#include "libnd4j/platform/system.h"
#include "libnd4j/platform/team.h"
#include "libnd4j/platform/thread_hooks.h"

namespace ndg::core::team {
namespace {

constexpr size_t kStackBytes = 8 << 20;

using Work = std::function<void(int, int)>;

class alignas(64) Worker {
 public:
  // Returns null if the system refuses the memory or the thread.
  static Worker* start() {
    auto* const worker = new (std::nothrow) Worker;
    if (worker == nullptr || os::start_thread(serve, worker, kStackBytes)) return worker;
    delete worker;
    return nullptr;
  }

  void give(const Work& work, int member, int members) {
    work_ = &work;
    member_ = member;
    members_ = members;
    become(kBusy);
  }
  void wait_until_done() const { wait_while(kBusy); }

  Worker* next = nullptr;  // This links the idle workers, or those of one team.

 private:
  static constexpr uint32_t kIdle = 0;
  static constexpr uint32_t kBusy = 1;

  static void* serve(void* context) {
    for (auto& own = *static_cast<Worker*>(context);; own.become(kIdle)) {
      own.wait_while(kIdle);
      (*own.work_)(own.member_, own.members_);
    }
  }

  void become(uint32_t state) {
    state_ = state;
    state_.notify_all();
  }
  void wait_while(uint32_t state) const { may_spin() ? void(wait_for_change(state_, state)) : state_.wait(state); }

  std::atomic<uint32_t> state_ = kIdle;
  const Work* work_ = nullptr;
  int member_ = 0;
  int members_ = 0;
};

struct Members {
  Worker* first = nullptr;
  Worker* last = nullptr;
  int count = 0;

  void add(Worker* worker) {
    (last != nullptr ? last->next : first) = worker;
    last = worker;
    ++count;
  }
};

// Workers go back in the order in which they were taken. So the next loop gives each the same share, which may still be
// in its core's cache.
class Pool {
 public:
  Members take(int wanted) {
    Members members;
    const std::scoped_lock lock(mutex);
    while (members.count < wanted) {
      Worker* const worker = idle != nullptr ? std::exchange(idle, idle->next) : Worker::start();
      if (worker == nullptr) break;
      worker->next = nullptr;
      members.add(worker);
    }
    return members;
  }

  void give_back(const Members& members) {
    const std::scoped_lock lock(mutex);
    if (members.count > 0) members.last->next = std::exchange(idle, members.first);
  }

  std::mutex mutex;
  Worker* idle = nullptr;
};

Pool& pool() {
  static auto* const only = new Pool;
  return *only;
}

// A child has none of its parent's other threads.
[[gnu::constructor]] void prepare_for_fork() {
  const auto empty_in_child = [] {
    pool().idle = nullptr;
    pool().mutex.unlock();
  };
  on_fork(
      {.before = [] { pool().mutex.lock(); }, .in_parent = [] { pool().mutex.unlock(); }, .in_child = empty_in_child});
}

}  // namespace

void run_on_pool(int size, const Work& work) {
  const Members others = pool().take(size - 1);
  int member = 0;
  for (Worker* worker = others.first; worker != nullptr; worker = worker->next)
    worker->give(work, ++member, 1 + others.count);
  work(0, 1 + others.count);
  for (const Worker* worker = others.first; worker != nullptr; worker = worker->next) worker->wait_until_done();
  pool().give_back(others);
}

}  // namespace ndg::core::team

#include "libnd4j/memory/caches.h"

#include <list>
#include <mutex>
#include <new>
#include <vector>

#include "libnd4j/gate.h"
#include "libnd4j/platform/thread_hooks.h"

namespace ndg::core {
namespace {

constexpr auto kTrimTimeout = std::chrono::milliseconds(100);

struct ThreadCache {
  const void* thread;
  void** slot;
  std::shared_ptr<void> contents;
  void (*empty)(void*);
};

struct Caches {
  std::recursive_mutex shared_mutex;  // The mutex is recursive, since a cache's items may own other caches.
  std::vector<Trimmable*> shared;
  std::mutex threads_mutex;
  std::list<ThreadCache> of_threads;
};

// The lists are never destroyed, since a host's other threads may be at work while the process exits.
Caches& caches() {
  static auto* const all = new Caches;
  return *all;
}

void end_thread(void* thread) {
  const Unpaused unpaused;
  const std::scoped_lock lock(caches().threads_mutex);
  caches().of_threads.remove_if([&](const ThreadCache& each) {
    if (each.thread == thread) *each.slot = nullptr;
    return each.thread == thread;
  });
}

// The key's value tells the threads apart. A thread's id would not, since a forked child reuses its parent's ids.
const ThreadKey thread_key(end_thread);

// A thread ends outside the gate, and frees its caches' memory as it does.
[[gnu::constructor]] void prepare_for_fork() {
  const auto unlock = [] { caches().threads_mutex.unlock(); };
  on_fork({.before = [] { caches().threads_mutex.lock(); }, .in_parent = unlock, .in_child = unlock});
}

}  // namespace

Trimmable::Trimmable(std::optional<Device> device, std::function<void()> empty)
    : device_(device), empty_(std::move(empty)) {
  const std::scoped_lock lock(caches().shared_mutex);
  index_ = caches().shared.size();
  caches().shared.push_back(this);
}

Trimmable::~Trimmable() {
  const std::scoped_lock lock(caches().shared_mutex);
  std::vector<Trimmable*>& all = caches().shared;
  all.back()->index_ = index_;
  all[index_] = all.back();
  all.pop_back();
}

// The loop runs backwards, so that a cache which leaves the list meanwhile cannot make it miss another.
void Trimmable::empty_all(Device device) {
  const std::scoped_lock lock(caches().shared_mutex);
  const std::vector<Trimmable*>& all = caches().shared;
  for (size_t left = all.size(); left > 0; left = std::min(left - 1, all.size())) {
    const Trimmable& each = *all[left - 1];
    if (each.device_.value_or(device) == device) each.empty_();
  }
}

void add_thread_cache(void*& slot, std::shared_ptr<void> contents, void (*empty)(void*)) {
  const void* const known = thread_key.get();
  const void* const thread = known != nullptr ? known : contents.get();
  std::list<ThreadCache> added{{thread, &slot, std::move(contents), empty}};
  if (!thread_key.set(thread)) throw std::bad_alloc();
  slot = added.front().contents.get();
  const std::scoped_lock lock(caches().threads_mutex);
  caches().of_threads.splice(caches().of_threads.end(), added);
}

void empty_thread_caches() {
  const ShutGate gate(kTrimTimeout);
  const std::scoped_lock lock(caches().threads_mutex);
  for (const ThreadCache& each : caches().of_threads) {
    if (gate.is_alone() || each.thread == thread_key.get()) each.empty(each.contents.get());
  }
}

}  // namespace ndg::core

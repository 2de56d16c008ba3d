#include "libnd4j/turn.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "libnd4j/gate.h"
#include "libnd4j/platform/thread_hooks.h"

namespace ndg::core {
namespace {

struct Taken {
  const void* subject;
  size_t key;
  std::thread::id holder;
};

std::mutex mutex;
std::atomic<int> turns_ended = 0;

// The list is never destroyed, since a host's other threads may be at work while the process exits.
std::vector<Taken>& taken() {
  static auto* const all = new std::vector<Taken>;
  return *all;
}

auto find_taken(const void* subject, size_t key) {
  return std::ranges::find_if(taken(), [&](const Taken& each) { return each.subject == subject && each.key == key; });
}

[[gnu::constructor]] void prepare_for_fork() {
  const auto keep_own_turns = [] {
    std::erase_if(taken(), [](const Taken& each) { return each.holder != std::this_thread::get_id(); });
    mutex.unlock();
  };
  on_fork({.before = [] { mutex.lock(); }, .in_parent = [] { mutex.unlock(); }, .in_child = keep_own_turns});
}

}  // namespace

Turn::Turn(const void* subject, size_t key) : subject_(subject), key_(key) {
  while (true) {
    std::unique_lock lock(mutex);
    const auto found = find_taken(subject, key);
    if (found == taken().end()) {
      taken().push_back({subject, key, std::this_thread::get_id()});
      is_outermost_ = true;
      return;
    }
    if (found->holder == std::this_thread::get_id()) return;
    const int seen = turns_ended;
    lock.unlock();
    outside_engine([seen] { turns_ended.wait(seen); });
  }
}

Turn::~Turn() {
  if (!is_outermost_) return;
  const std::scoped_lock lock(mutex);
  taken().erase(find_taken(subject_, key_));
  ++turns_ended;
  turns_ended.notify_all();
}

}  // namespace ndg::core

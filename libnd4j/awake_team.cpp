#include "libnd4j/awake_team.h"

#include <exception>

#include "libnd4j/gate.h"
#include "libnd4j/platform/spin_wait.h"
#include "libnd4j/platform/team.h"
#include "libnd4j/threads.h"

namespace ndg::core {
namespace {

thread_local AwakeTeam* own_team = nullptr;

}  // namespace

AwakeTeam* AwakeTeam::current() { return own_team; }

int64_t& AwakeTeam::regions_without() {
  thread_local int64_t count = 0;
  return count;
}

void AwakeTeam::give_order(int members) {
  static_assert(kMaxThreads < 1 << kCountBits);
  order_ = (((order_.load(std::memory_order_relaxed) >> kCountBits) + 1) << kCountBits) + members;
  order_.notify_all();
}

// A member that has had no core may come with an order that is long done. Its share is then taken already.
void AwakeTeam::take_share(uint32_t order, int member) {
  std::atomic<uint32_t>& taken = shares_[member].taken_in_order;
  uint32_t last = taken.load(std::memory_order_relaxed);
  if (last >= order || !taken.compare_exchange_strong(last, order)) return;
  (*work_)(member, static_cast<int>(order % (1 << kCountBits)));
  if (--at_work_ == 0) at_work_.notify_one();
}

void AwakeTeam::serve(int member) {
  for (uint32_t order = 0;;) {
    order = wait_for_change(order_, order);
    const int members = static_cast<int>(order % (1 << kCountBits));
    if (members == 0) return;
    if (member < members) take_share(order, member);
  }
}

void AwakeTeam::run(int members, const std::function<void(int, int)>& work) {
  // One step may give millions of orders, and the serial numbers must not wrap around.
  if (order_.load(std::memory_order_relaxed) >> kCountBits >= (UINT32_MAX >> kCountBits) - 1) {
    for (int member = 0; member < members; ++member) work(member, members);
    return;
  }
  work_ = &work;
  at_work_.store(members - 1, std::memory_order_relaxed);
  give_order(members);
  work(0, members);
  for (int member = 1; member < members && at_work_.load(std::memory_order_relaxed) != 0; ++member)
    take_share(order_.load(std::memory_order_relaxed), member);
  for (uint32_t left = at_work_; left != 0;) left = wait_for_change(at_work_, left);
}

void AwakeTeam::keep_awake(const std::function<void()>& body) {
  AwakeTeam awake;
  std::exception_ptr failure;
  const auto work = [&](int member, int members) {
    if (member > 0) return awake.serve(member);
    awake.size_ = members;
    own_team = &awake;
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    own_team = nullptr;
    awake.give_order(0);
  };
  if (const ThreadLease lease(team::may_spin() ? kMaxThreads : 1);
      lease.count() > 1 && lease.count() == ThreadLimit::current()) {
    awake.shares_ = std::vector<Share>(lease.count());
    const Unpaused unpaused;
    team::run(lease.count(), std::cref(work));
    if (failure) std::rethrow_exception(failure);
    return;
  }
  body();
}

}  // namespace ndg::core

#include "libnd4j/threads.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <optional>

#include "libnd4j/awake_team.h"
#include "libnd4j/error.h"
#include "libnd4j/interruption.h"
#include "libnd4j/platform/team.h"
#include "libnd4j/platform/thread_hooks.h"

namespace ndg::core {
namespace {

std::atomic<int> chosen_default = 0;
std::atomic<int> busy_threads = 0;
thread_local int run_threads = 0;  // This is 0 outside a run.
thread_local bool inside_range = false;

// A child has none of its parent's other threads.
[[gnu::constructor]] void prepare_for_fork() {
  on_fork({.in_child = [] { busy_threads = 0; }});
}

void check_count(int threads) {
  require(threads >= 0 && threads <= kMaxThreads, "threads: expected 1 to {}, or 0 for the default, got {}",
          kMaxThreads, threads);
}

}  // namespace

int default_threads() {
  static const int initial = std::min(team::default_size(), kMaxThreads);
  const int chosen = chosen_default;
  return chosen > 0 ? chosen : initial;
}

void set_default_threads(int threads) {
  check_count(threads);
  chosen_default = threads;
}

ThreadLimit::ThreadLimit(int threads) : outer_(run_threads) {
  check_count(threads);
  run_threads = threads > 0 ? threads : current();
}

ThreadLimit::~ThreadLimit() {
  run_threads = outer_;
  if (outer_ == 0) team::end_run();
}

int ThreadLimit::current() { return run_threads > 0 ? run_threads : default_threads(); }

ThreadLease::ThreadLease(int64_t wanted) {
  const int limit = ThreadLimit::current();
  const int max_count = inside_range || wanted <= 1 || AwakeTeam::current() != nullptr ? 1 : team::reserve(limit);
  const int budget = std::max(limit, default_threads());
  int busy = busy_threads;
  do {
    count_ = std::clamp(budget - busy, 1, max_count);
  } while (!busy_threads.compare_exchange_weak(busy, busy + count_));
  hosts_count_ = team::exchange_libraries_size(count_);
}

ThreadLease::~ThreadLease() {
  team::exchange_libraries_size(hosts_count_);
  busy_threads -= count_;
}

void parallel_for_ranges(int64_t count, int64_t grain, const RangeFunction& body) {
  if (inside_range) return body(0, count);
  const int64_t wanted = count / std::max<int64_t>(grain, 1);
  AwakeTeam* const awake = AwakeTeam::current();
  std::optional<ThreadLease> lease;
  const int threads = awake != nullptr
                          ? static_cast<int>(std::min<int64_t>({wanted, awake->size(), ThreadLimit::current()}))
                          : lease.emplace(wanted).count();
  if (threads <= 1) return body(0, count);
  if (awake == nullptr) ++AwakeTeam::regions_without();

  std::mutex mutex;
  std::exception_ptr failure;
  const HeldLimits callers_limits = held_limits();
  const auto do_share = [&](int64_t member, int64_t members) {
    const int64_t parts = std::min(members, wanted);
    if (member >= parts) return;
    const auto boundary = [&](int64_t part) { return count / parts * part + std::min(part, count % parts); };
    inside_range = true;
    const HeldLimits own_limits = exchange_held_limits(callers_limits);
    try {
      body(boundary(member), boundary(member + 1));
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
    exchange_held_limits(own_limits);
    inside_range = false;
  };
  awake != nullptr ? awake->run(threads, std::cref(do_share)) : team::run(threads, std::cref(do_share));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ndg::core

#include "libnd4j/interruption.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "libnd4j/error.h"
#include "libnd4j/gate.h"
#include "libnd4j/host_failures.h"
#include "libnd4j/platform/clock.h"

namespace ndg::core {
namespace {

constexpr int64_t kNanosecondsBetweenPolls = 100'000'000;

struct Watch {
  std::function<void()> poll;
  int64_t due = 0;
  std::vector<std::shared_ptr<const RunLimit>> limits;
};
thread_local Watch watch;
thread_local HeldLimits held;

}  // namespace

void watch_runs(std::function<void()> poll) {
  watch.poll = std::move(poll);
  watch.due = 0;
}

RunLimit::RunLimit(double seconds) : seconds_(seconds), start_(coarse_nanoseconds()) {
  require(seconds >= 0, "timeout: expected 0 seconds or more, got {}", seconds);
}

void RunLimit::check() const {
  if (is_cancelled_) fail(kInterrupted, "the run was cancelled");
  if (static_cast<double>(coarse_nanoseconds() - start_) >= seconds_ * 1e9)
    fail(kInterrupted, "the run passed its deadline of {} s", seconds_);
}

void apply_limit(std::shared_ptr<const RunLimit> limit) {
  watch.limits.push_back(std::move(limit));
  held = {watch.limits};
}

void lift_limit(const std::shared_ptr<const RunLimit>& limit) {
  const auto found = std::ranges::find(watch.limits, limit);
  require(found != watch.limits.end(), "the limit was not applied on this thread");
  watch.limits.erase(found);
  held = {watch.limits};
}

void poll_interruption() {
  Watch& own = watch;
  HeldLimits{own.limits}.check();
  if (!pause_if_asked() || !own.poll || coarse_nanoseconds() < own.due) return;
  own.due = coarse_nanoseconds() + kNanosecondsBetweenPolls;
  const std::function<void()> poll = own.poll;  // The call may replace own.poll.
  poll();
}

HeldLimits held_limits() { return held; }

HeldLimits exchange_held_limits(HeldLimits limits) { return std::exchange(held, limits); }

}  // namespace ndg::core

#include "libnd4j/interruption.h"

#include <cstdint>
#include <ctime>

namespace ndg::core {
namespace {

constexpr int64_t kNanosecondsBetweenPolls = 100'000'000;

struct Watch {
  std::function<void()> poll;
  int64_t due = 0;
};
thread_local Watch watch;

// It is several times cheaper than the standard clocks.
int64_t coarse_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

void watch_runs(std::function<void()> poll) { watch = {std::move(poll)}; }

void poll_interruption() {
  Watch& own = watch;
  if (!own.poll || coarse_now() < own.due) return;
  own.due = coarse_now() + kNanosecondsBetweenPolls;
  const std::function<void()> poll = own.poll;  // It may set another.
  poll();
}

}  // namespace ndg::core

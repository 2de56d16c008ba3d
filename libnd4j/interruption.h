// These calls let a host stop a run: on Ctrl-C, at a deadline, or from another thread.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

namespace ndg::core {

// `poll` is called on this thread during its runs, at most ten times a second, and stops a run by throwing. An empty
// function ends the polling.
void watch_runs(std::function<void()> poll);

class RunLimit {
 public:
  // The seconds count from now, and may be infinite.
  explicit RunLimit(double seconds);

  void cancel() { is_cancelled_ = true; }
  // Fails once the limit has been cancelled, or its time is up.
  void check() const;

 private:
  double seconds_;
  int64_t start_;
  std::atomic<bool> is_cancelled_ = false;
};

// Between these two calls, this thread's runs are held to the limit, as well as to any others.
void apply_limit(std::shared_ptr<const RunLimit> limit);
void lift_limit(const std::shared_ptr<const RunLimit>& limit);

// Call this between pieces of work. It checks the limits, pauses at a shut gate, and polls the host.
void poll_interruption();

// A kernel whose work can far outgrow its memory checks its thread's limits as it goes. It does not call `poll`, which
// may run any code of the host's.
struct HeldLimits {
  std::span<const std::shared_ptr<const RunLimit>> limits;

  void check() const {
    for (const auto& limit : limits) limit->check();
  }
};

HeldLimits held_limits();
// A worker takes on its caller's limits with this, which returns the limits that it had.
HeldLimits exchange_held_limits(HeldLimits limits);

}  // namespace ndg::core

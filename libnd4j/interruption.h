// Lets a host stop a run: on Ctrl-C, at a deadline, or from another thread.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

namespace ndg::core {

// `poll` is called on this thread during its runs, ten times a second at most, and stops one by throwing. An empty one
// ends that.
void watch_runs(std::function<void()> poll);

class RunLimit {
 public:
  // The seconds count from now, and may be infinite.
  explicit RunLimit(double seconds);

  void cancel() { is_cancelled_ = true; }
  // Fails once it has been cancelled, or its time is up.
  void check() const;

 private:
  double seconds_;
  int64_t start_;
  std::atomic<bool> is_cancelled_ = false;
};

// Between these two, this thread's runs are held to the limit, beside any others.
void apply_limit(std::shared_ptr<const RunLimit> limit);
void lift_limit(const std::shared_ptr<const RunLimit>& limit);

// Call it between pieces of work.
void poll_interruption();

// A thread's limits, for a kernel whose work can far outgrow its memory to check as it goes. They leave `poll` out,
// since it may run any code of the host's.
struct HeldLimits {
  std::span<const std::shared_ptr<const RunLimit>> limits;

  void check() const {
    for (const auto& limit : limits) limit->check();
  }
};

HeldLimits held_limits();
// For a thread that does a share of another's kernel. It returns those that it replaces.
HeldLimits exchange_held_limits(HeldLimits limits);

}  // namespace ndg::core

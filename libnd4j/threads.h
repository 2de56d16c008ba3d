#pragma once

#include <cstdint>
#include <functional>

namespace ndg::core {

inline constexpr int kMaxThreads = 1024;

// Returns the thread count for work that names none. That is at first OMP_NUM_THREADS, or else the number of CPUs that
// the affinity mask and the container's quota allow.
int default_threads();
// A count of 0 restores the initial default.
void set_default_threads(int threads);

// A ThreadLimit sets the thread count of this thread's run while it lives. A count of 0 means the default.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

  static int current();

 private:
  int outer_;
};

// A ThreadLease takes threads, this one included, from the budget that concurrent runs share. While it lives they are
// OpenMP's count, for oneDNN to see. It then restores the host's count, since PyTorch may share the runtime. A lease of
// more than one takes all that it may, since libgomp ends the threads that a smaller team leaves out, and must then
// start new ones.
class ThreadLease {
 public:
  explicit ThreadLease(int64_t wanted = kMaxThreads);
  ~ThreadLease();
  ThreadLease(const ThreadLease&) = delete;
  ThreadLease& operator=(const ThreadLease&) = delete;

  int count() const { return count_; }

 private:
  int count_ = 1;
  int hosts_count_;
};

using RangeFunction = std::function<void(int64_t begin, int64_t end)>;
void parallel_for_ranges(int64_t count, int64_t grain, const RangeFunction& body);

// Calls body(begin, end) on ranges that together cover [0, count), one for each thread. A thread is used only for
// `grain` items or more. An exception from any range is thrown on the calling thread.
template <typename Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count >= 2 * grain) {
    parallel_for_ranges(count, grain, std::cref(body));
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

}  // namespace ndg::core

#pragma once

#include <cstdint>
#include <functional>

namespace ndg::core {

inline constexpr int kMaxThreads = 1024;

// The count for work that names none: at first OMP_NUM_THREADS, or else the CPUs that the affinity mask and the
// container's quota allow.
int default_threads();
// 0 restores the first value.
void set_default_threads(int threads);

// Sets this thread's count for the length of one run. 0 means the default.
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

// Takes threads, this one included, from the budget that concurrent runs share. It makes them OpenMP's count while it
// lives, for oneDNN to see, and then restores the host's: PyTorch may share the runtime. If more than one is wanted it
// takes all that it may, since libgomp ends the threads that a smaller team leaves out, and must then start new ones.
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

// This is work stealing. Cores differ in speed, by design or because a neighbour is busy, and with fixed shares the
// fast ones would wait.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"

namespace ndg::core {

// A thread takes the tasks of its own parts from first to last, and then steals those of other parts from last to
// first.
class Tasks {
 public:
  struct Task {
    int64_t part;
    int64_t number;
  };

  struct alignas(64) Part {
    std::atomic<int64_t> left;
    std::atomic<int64_t> end;
  };

  Tasks(std::span<Part> parts, int64_t first_own, int64_t end_own)
      : parts_(parts), part_(first_own), end_own_(end_own), end_(first_own + std::ssize(parts)) {}

  std::optional<Task> next() {
    limits_.check();
    for (; part_ < end_own_; ++part_, number_ = 0) {
      if (parts_[part_].left-- > 0) return Task{part_, number_++};
    }
    // The last task is left to its owner, whose cache is ready for it.
    for (; part_ < end_; ++part_) {
      const int64_t other = part_ % std::ssize(parts_);
      if (parts_[other].left <= 1) continue;
      if (parts_[other].left-- > 0) return Task{other, --parts_[other].end};
    }
    return std::nullopt;
  }

 private:
  std::span<Part> parts_;
  int64_t part_;
  int64_t end_own_;
  int64_t end_;
  int64_t number_ = 0;
  HeldLimits limits_ = held_limits();
};

// Calls work(tasks) on up to one thread for each part. A part has count_of(part) tasks.
template <typename CountOf, typename Work>
void parallel_tasks(int64_t part_count, const CountOf& count_of, const Work& work) {
  std::vector<Tasks::Part> parts(part_count);
  for (int64_t part = 0; part < part_count; ++part) parts[part].left = parts[part].end = count_of(part);
  parallel_for(part_count, 1, [&](int64_t begin, int64_t end) {
    Tasks tasks(parts, begin, end);
    work(tasks);
  });
}

}  // namespace ndg::core

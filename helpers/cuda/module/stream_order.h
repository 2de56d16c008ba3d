#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <map>
#include <mutex>

#include "helpers/cuda/module/owned.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core::helpers::cuda {

// Keeps our work on the main stream in order with our work on the callers' streams. A stream waits only when it has
// work of ours to do and the other has had some since, so a program that uses one kind pays for no waits.
class StreamOrder {
 public:
  // Call these around the queueing of any work. Null stands for the main stream.
  void before_work(const CallerStream* stream);
  void after_work(const CallerStream* stream) noexcept;

  void note_capture() { has_met_capture_ = true; }
  bool has_met_capture() const { return has_met_capture_; }

 private:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  struct Followed {
    Event latest_work;
    int64_t main_work = 0;  // The stream has waited for so much of the main stream's.
  };

  // The caller holds the mutex.
  void follow_callers();

  std::atomic<int64_t> main_work_ = 0;  // This counts the calls that have queued some.
  std::atomic<bool> has_callers_work_ = false;
  std::atomic<bool> has_met_capture_ = false;
  std::mutex mutex_;
  Event main_event_;
  int64_t recorded_work_ = 0;
  std::map<uint64_t, Followed> streams_;
};

}  // namespace ndg::core::helpers::cuda

// A CUDA kernel that meets a bad index skips it and sets an error word, since a device assert would kill the host's
// CUDA context. Work with such kernels is waited for, so that the error reaches the call that caused it and no other.
#pragma once

#include <functional>

#include "libnd4j/cuda_driver.h"

namespace ndg::core {

// IndexChecks holds the error word of one run at a time. A CUDA graph keeps the word's address, so this object must
// outlive the graph.
class IndexChecks {
 public:
  explicit IndexChecks(Device device) : device_(device) {}
  ~IndexChecks();
  IndexChecks(const IndexChecks&) = delete;
  IndexChecks& operator=(const IndexChecks&) = delete;

  // Calls `queue`. If a kernel of this run or an earlier one checks indices, waits for the GPU and raises any error.
  void run(const std::function<void()>& queue);

  // Launches one kernel that checks indices, as a part of this thread's run, or else as a run of its own.
  static void launch(Device device, const std::function<void(ErrorWord*)>& kernel);
  // Call this after a download within a run, since the host would otherwise act on values that an error has spoilt.
  static void raise_error_so_far();
  // A kernel that is captured in a caller's CUDA graph is not waited for. This raises an error that one has left.
  static void raise_error_of_callers_graphs();

 private:
  Device device_;
  ErrorWord* word_ = nullptr;  // The first kernel that needs the word takes it from a pool.
};

}  // namespace ndg::core

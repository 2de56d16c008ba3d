// A CUDA kernel that meets a bad index skips it and sets an error word, since a device assert would kill the host's
// CUDA context. Work with such kernels is waited for, so that the error reaches the call that caused it and no other.
#pragma once

#include <functional>

#include "libnd4j/cuda_driver.h"

namespace ndg::core {

// The error word of one run at a time. A CUDA graph keeps the word's address, so this must last as long as that.
class IndexChecks {
 public:
  explicit IndexChecks(Device device) : device_(device) {}
  ~IndexChecks();
  IndexChecks(const IndexChecks&) = delete;
  IndexChecks& operator=(const IndexChecks&) = delete;

  // Calls `queue`. If any of its kernels check indices, or any did before, it waits for them and raises their error.
  void run(const std::function<void()>& queue);

  // Launches one kernel that checks indices, as a part of this thread's run, or else as a run of its own.
  static void launch(Device device, const std::function<void(ErrorWord*)>& kernel);
  // For after a download within a run, whose values would otherwise steer the host.
  static void raise_error_so_far();

 private:
  void raise_error();

  Device device_;
  ErrorWord* word_ = nullptr;  // It is taken for the first kernel that needs it.
};

}  // namespace ndg::core

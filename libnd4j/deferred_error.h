// A kernel that meets a bad index skips it and sets its card's error word, since a device assert would kill the
// host's CUDA context. The error is raised at the next host read, long after the call that caused it has returned.
#pragma once

#include <functional>
#include <string>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/error.h"

namespace ndg::core {

// Names the work that this thread is doing, for as long as it lives, in both immediate and deferred errors.
class ErrorContext {
 public:
  // As with_context, for work that may launch a kernel.
  template <typename Describe, typename Action>
  static auto run(const Describe& describe, const Action& action) {
    const ErrorContext context(std::cref(describe));
    return with_context(describe, action);
  }

  // Remembers this thread's contexts and `argument`. A kernel stores the returned number in the error word.
  static uint64_t register_site(std::string_view argument);

  ErrorContext(const ErrorContext&) = delete;
  ErrorContext& operator=(const ErrorContext&) = delete;

 private:
  explicit ErrorContext(std::function<std::string()> describe);
  ~ErrorContext();

  std::function<std::string()> describe_;
  const ErrorContext* outer_;
};

// The message for a bad index, which is the same on both devices.
std::string describe_bad_index(int64_t index, int64_t size);

// Call after waiting for the card. Clears its error word, and fails if it was set.
void raise_deferred_error(CudaDriver& driver);

}  // namespace ndg::core

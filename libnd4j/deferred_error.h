// The words for an error that a GPU kernel finds, which is raised after the launch that caused it has returned.
#pragma once

#include <functional>
#include <string>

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
  static std::string describe_site(uint64_t site);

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

}  // namespace ndg::core

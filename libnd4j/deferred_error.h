// A GPU kernel's error is raised after its launch has returned, so the context for the message is saved at the launch.
#pragma once

#include <functional>
#include <string>

#include "libnd4j/error.h"

namespace ndg::core {

// While an ErrorContext lives, it names this thread's work in both immediate and deferred errors.
class ErrorContext {
 public:
  // Does what with_context does, for work that may launch a kernel.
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

// Both devices use this message for a bad index.
std::string describe_bad_index(int64_t index, int64_t size);

}  // namespace ndg::core

#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace ndg::core {

// The values are those of the C ABI's ndg_status.
enum class Status { InvalidArgument = 1, BadFile, Unsupported, OutOfMemory, DeviceError, Internal };

// The engine throws only this exception type, which is header-only so that the CUDA module can throw it too.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <typename... Args>
[[noreturn]] void fail(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

// Rejects a caller's mistake. The arguments are formatted only on failure.
template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(Status::InvalidArgument, format, std::forward<Args>(args)...);
}

// Runs `action`, and puts what `describe` returns in front of the message of any Error that it throws.
template <typename Describe, typename Action>
auto with_context(const Describe& describe, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", describe(), error.what());
  }
}

}  // namespace ndg::core

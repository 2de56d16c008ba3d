#include "libnd4j/warnings.h"

#include <atomic>
#include <deque>
#include <mutex>

namespace ndg::core {
namespace {

constexpr size_t kMaxWaiting = 16;

std::mutex mutex;
std::atomic<bool> any_waits = false;

std::deque<std::string>& waiting() {
  static auto* const messages = new std::deque<std::string>;
  return *messages;
}

}  // namespace

void warn(std::string message) {
  const std::scoped_lock lock(mutex);
  if (waiting().size() < kMaxWaiting) waiting().push_back(std::move(message));
  any_waits = true;
}

std::optional<std::string> take_warning() {
  if (!any_waits) return std::nullopt;
  const std::scoped_lock lock(mutex);
  if (waiting().empty()) return std::nullopt;
  std::string first = std::move(waiting().front());
  waiting().pop_front();
  any_waits = !waiting().empty();
  return first;
}

}  // namespace ndg::core

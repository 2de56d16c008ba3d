#include "libnd4j/deferred_error.h"

#include <array>
#include <mutex>
#include <unordered_map>

namespace ndg::core {
namespace {

thread_local const ErrorContext* innermost = nullptr;

// The log keeps the latest distinct sites in a ring. An error whose site has been overwritten is still raised, but does
// not name its op.
class SiteLog {
 public:
  uint64_t add(std::string description) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = sites_.find(description); known != sites_.end()) return known->second;
    std::string& oldest = descriptions_.at(++latest_ % kKept);
    sites_.erase(oldest);
    oldest = std::move(description);
    return sites_[oldest] = latest_;
  }

  std::string describe(uint64_t site) {
    const std::scoped_lock lock(mutex_);
    return latest_ - site < kKept ? descriptions_.at(site % kKept) : "an earlier op";
  }

 private:
  static constexpr uint64_t kKept = 4096;
  std::mutex mutex_;
  std::array<std::string, kKept> descriptions_;
  std::unordered_map<std::string_view, uint64_t> sites_;
  uint64_t latest_ = 0;
};

SiteLog& site_log() {
  static auto* const log = new SiteLog;
  return *log;
}

}  // namespace

ErrorContext::ErrorContext(std::function<std::string()> describe) : describe_(std::move(describe)), outer_(innermost) {
  innermost = this;
}

ErrorContext::~ErrorContext() { innermost = outer_; }

uint64_t ErrorContext::register_site(std::string_view argument) {
  std::string description(argument);
  for (const ErrorContext* context = innermost; context != nullptr; context = context->outer_) {
    description = fmt::format("{}: {}", context->describe_(), description);
  }
  return site_log().add(std::move(description));
}

std::string ErrorContext::describe_site(uint64_t site) { return site_log().describe(site); }

std::string describe_bad_index(int64_t index, int64_t size) {
  return fmt::format("index {} is out of range for an axis of size {}", index, size);
}

}  // namespace ndg::core

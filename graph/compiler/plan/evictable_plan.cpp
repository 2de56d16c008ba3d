#include "graph/compiler/plan/evictable_plan.h"

#include "libnd4j/memory/memory_use.h"

namespace ndg::core {

EvictablePlan::EvictablePlan(std::vector<int64_t> key, std::shared_ptr<const Plan> plan, Device device)
    : key_(std::move(key)), plan_(std::move(plan)) {
  if (plan_ == nullptr) too_large_in_epoch_ = memory_epoch();
  resident_.count_use();
  if (plan_ != nullptr && device.is_cuda()) resident_.enter(device);
}

std::optional<std::shared_ptr<const Plan>> EvictablePlan::claim(const std::vector<int64_t>& key) {
  if (key != key_) return std::nullopt;
  resident_.count_use();
  const std::scoped_lock lock(mutex_);
  return plan_ != nullptr || too_large_in_epoch_ == memory_epoch() ? std::optional(plan_) : std::nullopt;
}

// In both, the plan is destroyed once the lock is free.
void EvictablePlan::mark_too_large() {
  std::shared_ptr<const Plan> dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(plan_);
  too_large_in_epoch_ = memory_epoch();
}

bool EvictablePlan::evict() {
  std::shared_ptr<const Plan> dropped;
  const std::scoped_lock lock(mutex_);
  if (plan_.use_count() == 1) dropped.swap(plan_);
  return dropped != nullptr;
}

}  // namespace ndg::core

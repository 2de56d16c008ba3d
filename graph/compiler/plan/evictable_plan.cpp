#include "graph/compiler/plan/evictable_plan.h"

#include "graph/backends/backend.h"
#include "libnd4j/memory/memory_use.h"

namespace ndg::core {

EvictablePlan::EvictablePlan(std::shared_ptr<const Plan> plan, Device device) : plan_(std::move(plan)) {
  if (plan_ == nullptr) too_large_in_epoch_ = memory_epoch();
  resident_.count_use();
  if (plan_ != nullptr && has_own_memory(device)) resident_.enter(device);
}

std::optional<std::shared_ptr<const Plan>> EvictablePlan::claim() {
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

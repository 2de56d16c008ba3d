#include "graph/compiler/plan/plan_cache.h"

#include "graph/backends/backend.h"
#include "libnd4j/memory/memory_use.h"
#include "libnd4j/stream_scope.h"

namespace ndg::core {
namespace {

// Returns nothing if the device has no room for the work, though it has evicted all that it can.
template <typename Work>
auto if_it_fits(Device device, const Work& work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error& error) {
    if (error.status() != Status::OutOfMemory || !has_own_memory(device)) throw;
    return std::nullopt;
  }
}

}  // namespace

// What was allocated while a plan was made stands for the constants that only its shape needs. A GPU's plan may come to
// hold a CUDA graph too, so it always counts as large.
int64_t PlanCache::cost_of(const Plan* plan, int64_t allocated_bytes) {
  constexpr int64_t kMinPlans = 8;
  constexpr int64_t kMaxPlans = 256;
  constexpr int64_t kBytesPerStep = 1024;
  if (plan == nullptr || has_own_memory(plan->device())) return kMaxBytes / kMinPlans;
  const int64_t bytes = std::max<int64_t>(allocated_bytes, 0) + kBytesPerStep * plan->launch_count();
  return std::clamp(bytes, kMaxBytes / kMaxPlans, kMaxBytes / kMinPlans);
}

std::optional<Values> PlanCache::run(const std::vector<int64_t>& key, Device device, const Make& make, const Run& run) {
  std::shared_ptr<void> parallel_jit;  // It lasts through the first run, which waits only for the kernel that is next.
  std::optional<std::shared_ptr<const Plan>> plan;
  int64_t allocated_bytes = 0;
  const std::shared_ptr<EvictablePlan> entry = plans_.find_or_make(
      key, [&](EvictablePlan& each) { return (plan = each.claim()).has_value(); },
      [&] {
        const StreamScope on_main_stream(device);
        parallel_jit = backend_for(device).begin_parallel_jit();
        const int64_t live_before = memory_use(device).live;
        plan = if_it_fits(device, make).value_or(nullptr);
        allocated_bytes = memory_use(device).live - live_before;
        return std::make_shared<EvictablePlan>(*plan, device);
      },
      [&] { return cost_of(plan->get(), allocated_bytes); });
  if (plan.value() == nullptr) return std::nullopt;
  if (StreamScope* scope = StreamScope::capturing(device)) scope->keep(*plan);
  std::optional<Values> results = if_it_fits(device, [&] { return run(**plan); });
  if (!results) entry->mark_too_large();
  return results;
}

}  // namespace ndg::core

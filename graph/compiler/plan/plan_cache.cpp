#include "graph/compiler/plan/plan_cache.h"

#include "graph/backends/backend.h"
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

std::optional<Values> PlanCache::run(const std::vector<int64_t>& key, Device device, const Make& make, const Run& run) {
  std::shared_ptr<void> parallel_jit;  // It lasts through the first run, which waits only for the kernel that is next.
  std::optional<std::shared_ptr<const Plan>> plan;
  const std::shared_ptr<EvictablePlan> entry = plans_.find_or_make(
      key, [&](EvictablePlan& each) { return (plan = each.claim()).has_value(); },
      [&] {
        const StreamScope on_main_stream(device);
        parallel_jit = backend_for(device).begin_parallel_jit();
        plan = if_it_fits(device, make).value_or(nullptr);
        return std::make_shared<EvictablePlan>(*plan, device);
      });
  if (plan.value() == nullptr) return std::nullopt;
  if (StreamScope* scope = StreamScope::capturing(device)) scope->keep(*plan);
  std::optional<Values> results = if_it_fits(device, [&] { return run(**plan); });
  if (!results) entry->mark_too_large();
  return results;
}

}  // namespace ndg::core

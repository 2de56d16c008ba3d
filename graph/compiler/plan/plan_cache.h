#pragma once

#include "graph/compiler/plan/evictable_plan.h"

namespace ndg::core {

// Keeps the latest plans of one graph. A server sees many lengths of text, so on the CPU it keeps many plans if they
// are small.
class PlanCache {
 public:
  using Make = std::function<std::shared_ptr<const Plan>()>;
  using Run = std::function<Values(const Plan&)>;

  // Runs the key's plan, which it makes if it must. Returns nothing if the device has no room for the plan or its run.
  std::optional<Values> run(const std::vector<int64_t>& key, Device device, const Make& make, const Run& run);

 private:
  static constexpr int64_t kMaxBytes = 32 << 20;

  static int64_t cost_of(const Plan* plan, int64_t allocated_bytes);

  LruCache<std::vector<int64_t>, EvictablePlan> plans_{kMaxBytes};
};

}  // namespace ndg::core

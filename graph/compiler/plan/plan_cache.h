#pragma once

#include "graph/compiler/plan/evictable_plan.h"

namespace ndg::core {

// Keeps the latest plans of one graph.
class PlanCache {
 public:
  using Make = std::function<std::shared_ptr<const Plan>()>;
  using Run = std::function<Values(const Plan&)>;

  // Runs the key's plan, which it makes if it must. Returns nothing if the device has no room for the plan or its run.
  std::optional<Values> run(const std::vector<int64_t>& key, Device device, const Make& make, const Run& run);

 private:
  LruCache<std::vector<int64_t>, EvictablePlan> plans_{8};
};

}  // namespace ndg::core

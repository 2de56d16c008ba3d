#pragma once

#include "graph/compiler/plan/plan.h"
#include "libnd4j/memory/resident.h"

namespace ndg::core {

// A plan pins its constants. So when a GPU runs short, one that no run is using is dropped, to be made again.
class EvictablePlan {
 public:
  // The plan is null if there was no room to make it.
  EvictablePlan(std::shared_ptr<const Plan> plan, Device device);

  // Returns nothing if the plan must be made again, and null if its runs are known not to fit.
  std::optional<std::shared_ptr<const Plan>> claim();
  // The mark holds until the next trim, or change of a cap.
  void mark_too_large();

 private:
  bool evict();

  std::mutex mutex_;
  std::shared_ptr<const Plan> plan_;
  std::optional<int64_t> too_large_in_epoch_;
  Resident resident_{Resident::Kind::Contents, [this] { return evict(); }};
};

}  // namespace ndg::core

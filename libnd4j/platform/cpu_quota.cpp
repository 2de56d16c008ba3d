#include "libnd4j/platform/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "libnd4j/array/shape.h"

namespace ndg::core {
namespace {

namespace fs = std::filesystem;

// A group with no limit says "max" in cgroups v2, and -1 in v1.
std::optional<int64_t> quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(ceil_divide(quota, period)) : std::nullopt;
}

}  // namespace

// Any group on the way up may set the limit. A container often sees only the top one, which is its own.
std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> min_quota;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, name; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, name);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const fs::path top = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (fs::path group = fs::path(name).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of(top / group))
        min_quota = static_cast<int>(std::min<int64_t>(min_quota.value_or(INT32_MAX), *quota));
      if (group.empty()) break;
    }
  }
  return min_quota;
}

}  // namespace ndg::core

// These are Windows's own ways to ask about the CPU and the time.
#include "libnd4j/platform/system.h"

#include <bit>
#include <vector>

#include "libnd4j/platform/clock.h"
#include "libnd4j/platform/windows/win32.h"

namespace ndg::core {

int64_t coarse_nanoseconds() { return static_cast<int64_t>(GetTickCount64()) * 1'000'000; }

int64_t l2_cache_bytes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part : parts) {
    if (part.Relationship == RelationCache && part.Cache.Level == 2) return part.Cache.Size;
  }
  return 0;
}

// The mask is empty if the process spans several groups of 64 CPUs.
int os::processor_count() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own != 0 ? std::popcount(own) : static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

// Windows gives a thread AMX's registers when it first uses them.
bool os::request_amx() { return true; }

}  // namespace ndg::core

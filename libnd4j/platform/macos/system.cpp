// These are macOS's own ways to ask about the CPU, threads and the time.
#include "libnd4j/platform/system.h"

#include <pthread.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "libnd4j/platform/clock.h"
#include "libnd4j/platform/posix/posix.h"

namespace ndg::core {
namespace {

// Returns 0 for a name that the system does not know. A value of 32 bits fills the low half.
int64_t number_named(const char* name) {
  int64_t number = 0;
  size_t bytes = sizeof number;
  return sysctlbyname(name, &number, &bytes, nullptr, 0) == 0 ? number : 0;
}

}  // namespace

int64_t coarse_nanoseconds() { return static_cast<int64_t>(clock_gettime_nsec_np(CLOCK_MONOTONIC_RAW_APPROX)); }

// The cores of a cluster share one L2 cache.
int64_t l2_cache_bytes() {
  return number_named("hw.perflevel0.l2cachesize") / std::max<int64_t>(number_named("hw.perflevel0.cpusperl2"), 1);
}

namespace os {

// A loop's shares are equal, so an efficiency core would hold the performance cores up.
int processor_count() { return static_cast<int>(std::max<int64_t>(number_named("hw.perflevel0.logicalcpu"), 1)); }

DotProducts arm_dot_products() {
  return {.sdot = number_named("hw.optional.arm.FEAT_DotProd") != 0,
          .i8mm = number_named("hw.optional.arm.FEAT_I8MM") != 0};
}

AddressRange stack_of_this_thread() {
  const auto high = reinterpret_cast<uintptr_t>(pthread_get_stackaddr_np(pthread_self()));
  return {high - pthread_get_stacksize_np(pthread_self()), high};
}

// Only Linux can tell.
int64_t this_thread_id() { return 0; }
bool is_still_counted(int64_t /*thread_id*/) { return false; }

}  // namespace os
}  // namespace ndg::core

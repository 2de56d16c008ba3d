#include "libnd4j/platform/clock.h"

#include <ctime>

namespace ndg::core {

int64_t coarse_nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace ndg::core

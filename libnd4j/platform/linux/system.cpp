// These are Linux's own ways to ask about the CPU, threads and the time.
#include "libnd4j/platform/system.h"

#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "libnd4j/platform/clock.h"
#include "libnd4j/platform/posix/posix.h"

namespace ndg::core {

int64_t coarse_nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// glibc knows the size only on x86-64. The kernel's third cache is the L2, after the two halves of the L1.
int64_t l2_cache_bytes() {
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
  int64_t kilobytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kilobytes;
  return kilobytes << 10;
}

namespace os {

// One cpu_set_t holds only 1,024 CPUs, and the kernel refuses a mask that is too small for the machine.
int processor_count() {
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  return std::max(CPU_COUNT_S(sizeof mask, mask.data()), 1);
}

#if defined(__x86_64__)
bool request_amx() {
  // These are ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#else
DotProducts arm_dot_products() {
  constexpr uint64_t kI8mm = 1 << 13;  // This is HWCAP2_I8MM, which older headers lack.
  return {.sdot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, .i8mm = (getauxval(AT_HWCAP2) & kI8mm) != 0};
}
#endif

AddressRange stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + bytes};
}

int64_t this_thread_id() { return syscall(SYS_gettid); }

bool is_still_counted(int64_t thread_id) { return syscall(SYS_tgkill, getpid(), thread_id, 0) == 0; }

}  // namespace os
}  // namespace ndg::core

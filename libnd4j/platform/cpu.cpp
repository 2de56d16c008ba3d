#include "libnd4j/platform/cpu.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace ndg::core {
namespace {

DotProducts detect_dot_products() {
#if defined(__x86_64__)
  // These are ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return {
      .avx_vnni = __builtin_cpu_supports("avxvnni") != 0,
      .avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0,
      .amx = __builtin_cpu_supports("amx-int8") != 0 && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0};
#elif defined(__aarch64__)
  return {.sdot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

std::atomic<DotProducts>& shown_dot_products() {
  static std::atomic<DotProducts> shown = detect_dot_products();
  return shown;
}

}  // namespace

int64_t l2_cache_bytes() { return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0); }

DotProducts dot_products() { return shown_dot_products(); }
void set_dot_products_for_test(const DotProducts& shown) { shown_dot_products() = shown; }

}  // namespace ndg::core

#include "libnd4j/platform/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>

#include "libnd4j/platform/cpu_quota.h"
#include "libnd4j/platform/environment.h"
#include "libnd4j/platform/system.h"

namespace ndg::core {
namespace {

#if defined(__x86_64__)
constexpr std::array kNames = {"SSE2", "AVX2", "AVX-512"};

bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

struct Cpuid {
  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// Returns XCR0, which has a bit for each kind of register that the system saves when it switches threads.
uint32_t saved_registers() {
  uint32_t low = 0;
  if (has_all(Cpuid(1).ecx, bit_OSXSAVE)) asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

// These are the extensions with which Highway compiles its two targets.
Vectors detect_vectors() {
  constexpr uint32_t kYmm = 0x06;
  constexpr uint32_t kZmm = 0xE6;
  const unsigned extended = Cpuid(7).ebx;
  if (!has_all(saved_registers(), kYmm) || !has_all(extended, bit_AVX2 | bit_BMI | bit_BMI2) ||
      !has_all(Cpuid(1).ecx, bit_SSE4_2 | bit_AES | bit_PCLMUL | bit_AVX | bit_FMA | bit_F16C))
    return Vectors::Baseline;
  constexpr unsigned kAvx512 = bit_AVX512F | bit_AVX512CD | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW;
  return has_all(saved_registers(), kZmm) && has_all(extended, kAvx512) ? Vectors::Avx512 : Vectors::Avx2;
}

DotProducts detect_dot_products() {
  constexpr uint32_t kTiles = 0x60000;
  constexpr unsigned kAmxInt8 = 1 << 25;
  const Cpuid extended(7);
  return {.avx_vnni = extended.eax >= 1 && has_all(Cpuid(7, 1).eax, bit_AVXVNNI),
          .avx512_vnni = has_all(extended.ecx, bit_AVX512VNNI),
          .amx = has_all(extended.edx, kAmxInt8) && has_all(saved_registers(), kTiles) && os::request_amx()};
}
#else
constexpr std::array kNames = {"NEON"};

Vectors detect_vectors() { return Vectors::Baseline; }
DotProducts detect_dot_products() { return os::arm_dot_products(); }
#endif

[[gnu::constructor]] void choose_vectors() {
  const std::optional<std::string_view> limit = environment_variable("NDGRAPH_CPU_VECTORS");
  const Vectors allowed = limit == "baseline" ? Vectors::Baseline : limit == "avx2" ? Vectors::Avx2 : Vectors::Avx512;
  detail::chosen_vectors = std::min(detect_vectors(), allowed);
}

DotProducts& shown_dot_products() {
  static DotProducts shown = detect_dot_products();
  return shown;
}

}  // namespace

Vectors detail::chosen_vectors = Vectors::Baseline;

int usable_cpus() { return std::min(os::processor_count(), cpu_quota().value_or(INT32_MAX)); }

const char* name_of(Vectors vectors) { return kNames.at(static_cast<size_t>(vectors)); }

DotProducts dot_products() { return shown_dot_products(); }

void set_vectors_for_test(Vectors shown) { detail::chosen_vectors = shown; }
void set_dot_products_for_test(const DotProducts& shown) { shown_dot_products() = shown; }

}  // namespace ndg::core

// libFuzzer reads only Clang's coverage. This turns GCC's into the extra counters that it also looks at, so that the
// readers are fuzzed as our own compiler builds them.
#include <cstdint>

namespace {

constexpr int kCounterBits = 17;
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] uint8_t counters[1 << kCounterBits];

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): GCC calls them by these names.
extern "C" {

[[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t place = static_cast<uint8_t*>(__builtin_return_address(0)) - counters;
  ++counters[place * kGoldenRatio >> (64 - kCounterBits)];
}

void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

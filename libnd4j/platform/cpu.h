#pragma once

#include <cstdint>

namespace ndg::core {

// Returns the size of one core's L2 cache, or 0 if the system does not know it.
int64_t l2_cache_bytes();

// Returns how many CPUs the affinity mask and the container's quota let the process keep busy.
int usable_cpus();

// The kernels are compiled once for each of these. The baseline is SSE2 on x86-64, and NEON on Arm, which has no other.
enum class Vectors : uint8_t { Baseline, Avx2, Avx512 };

namespace detail {
extern Vectors chosen_vectors;
}

// Returns the widest that the CPU has and NDGRAPH_CPU_VECTORS allows. Weights are packed for one width, so it is chosen
// once, as the library loads.
inline Vectors cpu_vectors() { return detail::chosen_vectors; }
const char* name_of(Vectors vectors);

// These are the instructions that multiply bytes and add them up in 32 bits, which come and go apart from the vectors.
struct DotProducts {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool amx = false;
  bool sdot = false;
  bool i8mm = false;
};

// The first call asks the system for the use of AMX's registers.
DotProducts dot_products();

// Tests hide some instructions with these, to reach the kernels of other CPUs.
void set_vectors_for_test(Vectors shown);
void set_dot_products_for_test(const DotProducts& shown);

}  // namespace ndg::core

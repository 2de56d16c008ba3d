#pragma once

#include <cstdint>

namespace ndg::core {

// Returns the size of one core's L2 cache, or 0 if the system does not know it.
int64_t l2_cache_bytes();

// These are the instructions that multiply bytes and add them up in 32 bits, which Highway's targets do not tell apart.
struct DotProducts {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool amx = false;
  bool sdot = false;
};

// The first call asks the system for the use of AMX's registers.
DotProducts dot_products();
// Tests hide some instructions with this, to reach the kernels of other CPUs.
void set_dot_products_for_test(const DotProducts& shown);

}  // namespace ndg::core

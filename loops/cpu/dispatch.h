#pragma once

#include <array>
#include <cstddef>

#include "libnd4j/platform/cpu.h"

// Names the copy of a function that Highway compiled for this CPU's vectors. Highway's own dispatch would need its
// compiled library, and this needs only its headers. Use it after <hwy/highway.h>.
#define NDG_DISPATCH(function)                                   \
  (std::array<decltype(&HWY_STATIC_DISPATCH(function)), 3>{      \
      &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
      HWY_CHOOSE_AVX3(function)}[static_cast<size_t>(::ndg::core::cpu_vectors())])

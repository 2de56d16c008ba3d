#pragma once

#include <cstdint>

namespace ndg::core::helpers::cpu {

// This is layer norm over dense float32 rows, or RMS norm unless it centres them. The gain and bias may be null.
struct Norm {
  int64_t rows;
  int64_t length;
  float epsilon;
  bool centres;
};
void normalize(const Norm& problem, const float* input, const float* gain, const float* bias, float* result);

}  // namespace ndg::core::helpers::cpu

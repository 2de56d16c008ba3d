#pragma once

#include <array>

#include "libnd4j/array/shape.h"

namespace ndg::core::helpers::cpu {

// This is float32 attention. Each operand holds one matrix for each index of `batch`.
struct Attention {
  // The keys are transposed. Kept holds booleans, and where it is false the bias replaces the score.
  enum Role : uint8_t { Queries, Keys, Values, Bias, Kept, Result, OperandCount };

  struct Operand {
    Strides batch_strides;
    int64_t row_stride;
    int64_t column_stride;
  };

  Shape batch;
  int64_t queries;
  int64_t keys;
  int64_t features;
  int64_t value_features;
  float scale;
  bool nan_to_zero;
  std::array<Operand, OperandCount> operands;  // The columns of the last three are adjacent.
};
// Bias and Kept may be null.
void attention(const Attention& problem, std::byte* const* arrays);

}  // namespace ndg::core::helpers::cpu

// fused_scaled_matmul multiplies float8 codes, which have a scale for each row of X and each column of the weights.
#pragma once

#include "ops/registry.h"

namespace ndg::core::scaled_matmul {

// The scaled totals get the bias, the residual and the activation, in that order. If `is_gated`, the activation is of
// the first half of the columns, and multiplies the second. With ResultFactors, each row of that is multiplied by its
// own, and the result is codes again. The scales, the bias and the factors are float32.
enum Input : uint8_t { X, Weights, RowScales, ColumnScales, Bias, Residual, ResultFactors };

inline constexpr DType kCodes = DType::Float8E4M3;
inline constexpr double kLargestCode = 448;

void declare(Registry& registry);

}  // namespace ndg::core::scaled_matmul

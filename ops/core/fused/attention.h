// fused_attention is softmax(scale queries keys + bias) values, and fused_attention_gradient its backward pass.
#pragma once

#include "ops/registry.h"

namespace ndg::core::fused {

enum AttentionInput : uint8_t {
  Queries,
  // The keys are transposed. Each head of the keys and of the values serves `group` neighbouring heads of queries.
  Keys,
  Values,
  // The bias is added to the scores where Kept is true or absent, and elsewhere it replaces them.
  ScoreBias,
  Kept,
  // These are added to the scores before the bias, as relative positions are before a mask.
  ScoreOffsets,
  // Dropout multiplies a weight by `dropout_scale` where this is true, and else by 0.
  Survivors,
  AttentionInputCount,
};

// If the op `keeps_statistics`, it has a second result, which is [2, batch..., queries]. Its halves add up to each
// query's log-sum-exp, for which a huge bias would leave no room in one number. The gradient takes the op's inputs and
// attributes, and then these. It gives those of the queries, the keys and the values, each with the result's batch.
enum AttentionGradientInput : uint8_t {
  AttentionResult = AttentionInputCount,
  Statistics,
  ResultGradient,
  AttentionGradientInputCount,
};

void declare_attention(Registry& registry);

}  // namespace ndg::core::fused

#pragma once

#include <optional>

#include "helpers/cuda/attention/cache_lengths.h"

namespace ndg::core::helpers::cuda {

// The result is softmax(scale queries keys' + bias) values, in the last two axes. The axes before them broadcast to the
// result's, so grouped-query attention (GQA) is keys and values with a stride of 0 along the heads of a group.
struct Attention {
  View queries;
  View keys;  // Each key is a row.
  View values;
  std::optional<View> bias;  // It may be of any floating dtype but float64.
  std::optional<View> kept;  // Where this is false, the bias replaces the score.
  View result;
  bool is_causal;  // The last query sees every key, and each one before it a key less.
  float scale;
  bool zeroes_nan;
  // If the keys and values are a KV cache, this says which of them a query sees. The rank is then 5, with the batch
  // first.
  std::optional<CacheLengths> cache{};
};

bool supports_flash_attention(Device device, DType dtype, int64_t rank, int64_t features, int64_t value_features);
// See ParallelJit.
void precompile(Device device, const Attention& problem);
void flash_attention(Device device, const Attention& problem);

}  // namespace ndg::core::helpers::cuda

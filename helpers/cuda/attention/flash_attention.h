#pragma once

#include <optional>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

// softmax(scale queries keys' + bias) values, in the last two axes. The axes before them broadcast to the result's.
struct Attention {
  View queries;
  View keys;  // Each is a row.
  View values;
  std::optional<View> bias;  // Of any floating dtype but float64.
  std::optional<View> kept;  // Booleans. Where one is false, the bias replaces the score.
  View result;
  bool is_causal;  // The last query sees every key, and each one before it a key less.
  float scale;
  bool zeroes_nan;
};

bool supports_flash_attention(Device device, DType dtype, int64_t rank, int64_t features, int64_t value_features);
// See ParallelJit.
void precompile(Device device, const Attention& problem);
void flash_attention(Device device, const Attention& problem);

}  // namespace ndg::core::helpers::cuda

#pragma once

#include <optional>

#include "helpers/cuda/attention/cache_lengths.h"

namespace ndg::core::helpers::cuda {

// This is a step of the op cached_attention, which says what the arrays mean. All have rank 4, and are broadcast in
// full.
struct CachedAttention {
  // These four are of one dtype.
  View queries;
  View keys;
  View values;
  View result;
  // These two are of one dtype, dense and in C order, and are updated in place.
  View key_cache;
  View value_cache;
  std::optional<View> bias;
  std::optional<View> kept;
  // These two are of one dtype.
  std::optional<View> cosines;
  std::optional<View> sines;
  CacheLengths cache;
  bool interleaves;
  float scale;
  bool zeroes_nan;
  std::byte* workspace = nullptr;
};

bool supports_cached_attention(int64_t features, int64_t value_features);
// Tells whether the step has enough queries of a half type for the tensor cores, and so goes to flash attention.
bool uses_flash_attention(Device device, const CachedAttention& step);
int64_t workspace_bytes(Device device, const CachedAttention& step);
// See ParallelJit.
void precompile(Device device, const CachedAttention& step);
void cached_attention(Device device, const CachedAttention& step);

}  // namespace ndg::core::helpers::cuda

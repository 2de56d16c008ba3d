#pragma once

#include <algorithm>
#include <array>

#include "helpers/cpu/gemm/grid.h"
#include "libnd4j/array/view.h"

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

  // The rest are for a KV cache, whose features are adjacent, and whose capacity is `keys`.
  DType cache_dtype = DType::Float32;
  bool is_causal = false;
  int64_t window = 0;
  const int64_t* lengths = nullptr;  // There is one for each index of the first axis, as cached_attention takes them.

  // Returns the offset of a head's matrix in an operand.
  int64_t start(Role operand, int64_t head) const {
    int64_t offset = 0;
    for (int64_t axis = std::ssize(batch) - 1; axis >= 0; head /= batch[axis--])
      offset += head % batch[axis] * operands[operand].batch_strides[axis];
    return offset;
  }
  int64_t length(int64_t head) const {
    return lengths != nullptr ? std::clamp<int64_t>(lengths[head / (element_count(batch) / batch[0])], 1, keys) : keys;
  }
  int64_t max_length() const {
    return lengths != nullptr ? std::clamp<int64_t>(*std::max_element(lengths, lengths + batch[0]), 1, keys) : keys;
  }
  // Returns the keys that a query sees, of so many.
  Range visible(int64_t query, int64_t length) const {
    const int64_t end = std::min(std::max<int64_t>(length - queries, 0) + query + 1, length);
    return {window > 0 ? std::max<int64_t>(end - window, 0) : 0, is_causal ? end : length};
  }
};
// Bias and Kept may be null.
void attention(const Attention& problem, std::byte* const* arrays);
// Returns false, and does nothing, unless the queries are so few that packing the keys would not pay.
bool attend_with_few_queries(const Attention& problem, std::byte* const* arrays);

// This is the first half of cached_attention. The views are as its inputs, with adjacent features.
struct CacheAppend {
  View queries;
  View keys;
  View values;
  View cosines;  // These two are [batch, time, 2, pairs], or have no data.
  View sines;
  View rotated_queries;
  View key_cache;
  View value_cache;
  const int64_t* lengths;
  int64_t max_length;
  bool interleaves;
};
void append_to_cache(const CacheAppend& problem);

}  // namespace ndg::core::helpers::cpu

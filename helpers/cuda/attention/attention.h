// The plain form of attention, which our kernels and cuDNN's both take.
#pragma once

#include <optional>

#include "helpers/cuda/attention/cache_lengths.h"

namespace ndg::core::helpers::cuda {

// Query i sees the keys from i + first to i + last, so a causal mask has a `last` and a sliding window also a `first`.
struct Band {
  int64_t first = -kMaxKeys;
  int64_t last = kMaxKeys;

  bool has_first() const { return first > -kMaxKeys; }
  bool has_last() const { return last < kMaxKeys; }
};

// The result is softmax(scale queries keys' + bias + offsets) values. Every array has the five axes below, and may be
// broadcast along any. The keys and the values may have fewer heads, each of which serves a group of neighbours (GQA).
struct Attention {
  enum Axis : uint8_t { Outer, Batch, Heads, Rows, Columns, AxisCount };

  View queries;
  View keys;  // Each key is a row.
  View values;
  View result;
  float scale = 1;  // It is positive.
  bool zeroes_nan = false;

  // At most one of these three says which keys a query sees. Without a bias, each query sees some.
  Band band{};
  std::optional<CacheLengths> cache{};
  // These summarise `bias` and `kept`, in three columns of int32: a query's first key, the end of its keys, and
  // whether the two change any score between those.
  std::optional<View> ranges{};

  std::optional<View> bias{};  // This and the offsets may be of any floating dtype but float64.
  std::optional<View> kept{};  // Where this is false, the bias replaces the score.
  std::optional<View> offsets{};
  // Dropout multiplies a weight by `dropout_scale` where this is true, and else by 0.
  std::optional<View> survivors{};
  float dropout_scale = 1;
  // The two float32 columns add up to each query's log-sum-exp. A huge bias would leave no room for it in one.
  std::optional<View> statistics{};

  int64_t group() const { return queries.shape[Heads] / keys.shape[Heads]; }
  int64_t matrices() const { return queries.shape[Outer] * queries.shape[Batch] * queries.shape[Heads]; }
  int64_t query_count() const { return queries.shape[Rows]; }
  int64_t key_count() const { return keys.shape[Rows]; }
  int64_t features() const { return keys.shape[Columns]; }
  int64_t value_features() const { return values.shape[Columns]; }
};

// The result's gradient is given, and the others are found. Those of the keys and the values have a head for each of
// the queries', which the caller adds up over each group.
struct AttentionGradients {
  View result;
  View queries;
  View keys;
  View values;
};

}  // namespace ndg::core::helpers::cuda

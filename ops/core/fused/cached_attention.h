// cached_attention is one step of a decoder's attention: it rotates the new queries and keys, writes the new keys and
// values into a KV cache, and attends to the cache. The cache has a fixed capacity and each row's length is data, so
// one plan serves every step.
#pragma once

#include "ops/registry.h"

namespace ndg::core::cached_attention {

enum Input : uint8_t {
  // These three are [batch, heads, time, features]. Query head h reads key head h / (heads / key heads).
  Queries,
  Keys,
  Values,
  // These two are [batch, key heads, capacity, features]. They may be of a narrower dtype, to which the new keys and
  // values are rounded before they are read. What lies past a row's length may be anything, NaN too.
  PastKeys,
  PastValues,
  // This is int64 [batch], and counts each row's keys after the step. It is clamped to 1 and to the capacity, and to
  // the width of the masks. The new keys are written from max(length - time, 0), so a first step may be padded on the
  // right, and a query in that padding has the position of the row's last key.
  Lengths,
  // These two are optional, have rank 4, and broadcast to [batch, heads, time, width]. The bias is added to a score,
  // and replaces it where Kept is false. Kept comes only with a bias of its width.
  ScoreBias,
  Kept,
  // These two are optional, and broadcast to [batch, time, 2, pairs]. A pair (a, b) of a query's or a key's first
  // features becomes (a cos[0] - b sin[0], b cos[1] + a sin[1]). It is features i and pairs + i, or with `interleaves`
  // 2 i and 2 i + 1.
  Cosines,
  Sines,
  InputCount
};

// The result is [batch, heads, time, value features], and the caches keep their types.
enum Output : uint8_t { Result, PresentKeys, PresentValues };

// Returns a cache with [batch, heads, time, features] written at the positions [batch, time].
Var written(const Var& cache, const Var& positions, const Var& news);

// A kernel may take only a call whose new keys fit the cache. For any other, the body reports the index that is too
// large.
inline bool has_room(const Call& call) { return call.input(Keys).size(-2) <= call.input(PastKeys).size(-2); }

void declare(Registry& registry);

}  // namespace ndg::core::cached_attention

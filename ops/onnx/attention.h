// ONNX's attention ops share these with ONNX Runtime's.
#pragma once

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {

// These two go between [batch, time, heads features] and [batch, heads, time, features].
Var with_heads_split(const Var& x, const Dim& heads);
Var with_heads_joined(const Var& x);
// Repeats each head of grouped-query attention (GQA) for all the query heads that share it.
Var with_heads_repeated(const Var& x, const Dim& heads);
// Returns the attribute `scale`, or if that is unset, one over the root of the queries' features.
double attention_scale(const Var& queries, const Call& call);
// Returns the same for the ops whose `scale` is unset when it is 0.
double nonzero_scale(const Dim& features, const Call& call);

struct Masks {
  void allow_only(const Var& keys);

  Var bias;     // This is added to the scores, if it is present.
  Var allowed;  // This marks the keys that each query may see. It is absent if all may be seen.
};

// Rotary position embedding (RoPE) of [batch, heads, time, features]. The tables are [batch, time, pairs], and the
// features after those pairs stay as they are.
Var rotated(const Var& heads, const Var& cosines, const Var& sines, bool interleaves);

}  // namespace ndg::core::onnx

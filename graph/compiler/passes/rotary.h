// The pattern of the rotary embedding (RoPE), on [batch, heads, time, features].
#pragma once

#include "graph/compiler/passes/rewriter.h"

namespace ndg::core {

// The tables broadcast to [batch, 1, time, features], or to half as many features if the two halves share them.
struct Rotation {
  ValueId x;
  ValueId cosines;
  ValueId sines;
  bool shares_tables = false;
  bool interleaves = false;
};

// Returns nothing unless the value is such a rotation.
std::optional<Rotation> rotation_of(const Rewriter& graph, ValueId value);

}  // namespace ndg::core

#pragma once

#include "graph/build/region_builder.h"

namespace ndg::core::onnx {

// Rewrites the nodes that have been read where that changes what a plan can hold, or keeps a half type from
// overflowing. The nodes may be in any order, and are left in none.
void rewrite_nodes(RegionBuilder& builder);

}  // namespace ndg::core::onnx

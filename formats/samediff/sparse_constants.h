// SameDiff has no sparse arrays. So a sparse constant is saved as its parts, and a node that puts them together.
#pragma once

#include "ir/graph.h"

namespace ndg::core::samediff {

Graph with_sparse_constants_in_parts(Graph graph);
// This puts the parts together at load, so that a run need not check and copy them again.
Graph with_sparse_constants_joined(Graph graph);

}  // namespace ndg::core::samediff

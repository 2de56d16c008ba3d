#pragma once

#include <string>

#include "ir/graph.h"

namespace ndg::core::samediff {

// Verifies a file that SameDiff saved, and reads its graph. One error lists every op that the registry lacks, unless
// they are allowed, and become missing nodes.
Graph read_graph(std::string&& bytes, bool allows_missing_ops = false);

}  // namespace ndg::core::samediff

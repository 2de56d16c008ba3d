#pragma once

#include <string>

#include "ir/graph.h"

namespace ndg::core::samediff {

// Verifies a file that SameDiff saved, and reads its graph. One error lists every op that the registry lacks.
Graph read_graph(std::string&& bytes);

}  // namespace ndg::core::samediff

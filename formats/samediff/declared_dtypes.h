// A result is cast to the dtype that its graph declares. SameDiff works those out in Java, apart from its kernels, and
// some are wrong.
#pragma once

#include <set>

#include "ir/graph.h"

namespace ndg::core::samediff {

// Forgets each declared dtype that its node does not give and may not choose, and those that were derived from it or
// from one of `wrong`. `custom_results` are the first results of the nodes whose arrays ND4J makes as declared.
void forget_wrong_dtypes(Graph& graph, ValueIds wrong, const std::set<ValueId>& custom_results);

}  // namespace ndg::core::samediff

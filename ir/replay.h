#pragma once

#include "ir/builder.h"

namespace ndg::core {

// Makes a graph's calls again, on another builder. An absent output stays absent.
Vars replay(Builder& builder, const Graph& graph, const Vars& inputs);

}  // namespace ndg::core

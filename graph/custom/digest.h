#pragma once

#include "ir/graph.h"

namespace ndg::core {

// Prints as much of a dtype and a shape as is known.
std::string type_text(const ValueInfo& value);

// Returns a hash of what a graph computes: its ops, their attributes and its constants, but no names or declared types.
size_t digest_of(const Graph& graph);

}  // namespace ndg::core

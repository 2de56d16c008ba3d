// The registry and graphs as JSON, from which the CLI and the bindings learn about them.
#pragma once

#include <string>

#include "ir/graph.h"

namespace ndg::core {

std::string describe_ops();
std::string describe_graph(const Graph& graph);

}  // namespace ndg::core

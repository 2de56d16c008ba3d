// These functions suggest an op, an argument or a value for a name that is misspelt, or that is another library's.
#pragma once

#include "ir/graph.h"
#include "ir/op_decl.h"
#include "libnd4j/spelling.h"

namespace ndg::core {

std::optional<std::string_view> suggest_op(std::string_view typed, std::span<const OpDecl* const> ops);
std::optional<std::string_view> suggest_argument(std::string_view typed, std::span<const std::string_view> names);

// Gives the end of a message about a value that the graph lacks, which may be empty.
std::string suggest_value(const Graph& graph, std::string_view typed);

}  // namespace ndg::core

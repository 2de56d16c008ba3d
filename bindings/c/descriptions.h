// Describes ops, graphs and profiles as JSON, for the CLI and the bindings.
#pragma once

#include <string>

#include "formats/systemml/files.h"
#include "graph/runtime/profile.h"

namespace ndg::core {

std::string describe_ops(const std::vector<const OpDecl*>& ops);
std::string describe_op_as_text(const OpDecl& op);
std::string describe_value_as_text(const ValueInfo& value);
std::string describe_graph(const Graph& graph, const systemml::Files& files);
std::string describe_profile(const Profile& profile);

}  // namespace ndg::core

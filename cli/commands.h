#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ndgraph/ndgraph.hpp"

namespace ndg::cli {

struct RunArguments {
  std::string graph;
  std::vector<std::string> archives;
  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> outputs;
  std::optional<std::string> save;
  std::optional<uint64_t> seed;
  LoadOptions load;
};

void run(const RunArguments& arguments);
void inspect(const std::string& graph, bool as_json);
// All of them, unless one is named.
void list_ops(const std::optional<std::string>& name, bool as_json);

}  // namespace ndg::cli

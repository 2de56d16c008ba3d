#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ndgraph/ndgraph.hpp"

namespace ndg::cli {

// A graph, and what to run it on.
struct GraphArguments {
  std::string graph;
  std::vector<std::string> archives;
  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> sizes;   // NAME=N, for inputs that are made up.
  std::vector<std::string> outputs;
  LoadOptions load;
};

struct RunArguments : GraphArguments {
  std::optional<std::string> save;
  std::optional<uint64_t> seed;
};

struct BenchArguments : GraphArguments {
  std::optional<int> runs;
  bool shows_profile = false;
  bool as_json = false;
  std::optional<std::string> trace;
};

void run(const RunArguments& arguments);
void bench(const BenchArguments& arguments);
void inspect(const std::string& graph, bool as_json);
void draw(const GraphArguments& arguments);
// All of them, unless one is named.
void list_ops(const std::optional<std::string>& name, bool as_json);

}  // namespace ndg::cli

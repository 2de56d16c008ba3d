#pragma once

#include <vector>

#include "graph/compiler/constants.h"
#include "graph/compiler/options.h"

namespace ndg::core {

struct PassContext {
  Constants& constants;
  const CompileOptions& options;
};

// A pass rewrites a typed graph into another, which the interpreter can still run, and which differs only in rounding.
using Pass = void (*)(Graph& graph, const PassContext& context);

class PassPipeline {
 public:
  // A pass of the first scope is also run on the graph of each region, at any depth.
  enum class Scope : uint8_t { EachRegion, TopLevel };

  void add(Pass pass, Scope scope = Scope::EachRegion) { passes_.emplace_back(pass, scope); }
  void run(Graph& graph, const PassContext& context) const;

 private:
  std::vector<std::pair<Pass, Scope>> passes_;
};

// Runs the pipeline of the device's back end.
void optimize(Graph& graph, const PassContext& context);

}  // namespace ndg::core

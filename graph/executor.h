#pragma once

#include <vector>

#include "graph/runner.h"
#include "ir/graph.h"

namespace ndg::core {

// Runs a graph node by node. Only the nodes that lead to the wanted values run, and each value is dropped after its
// last use.
class Executor {
 public:
  // `sizes` binds the Dims of a traced graph, and must outlive this.
  explicit Executor(const RunOptions& options, SizeBinding sizes = {}) : options_(options), sizes_(sizes) {}

  // `inputs` runs parallel to the graph's. One that the wanted values do not depend on may be absent.
  Values run(const Graph& graph, const Values& inputs, const ValueIds& wanted) const;
  Values run(const Graph& graph, const Values& inputs) const { return run(graph, inputs, graph.outputs); }

 private:
  using Environment = std::vector<Value>;

  Values run_node(const Graph& graph, const Node& node, const Environment& values) const;
  Values run_region(const Region& region, Values arguments, const Environment& values) const;
  Values run_while(const Graph& graph, const Node& node, Values inputs, const Environment& values) const;
  Device device() const { return options_.device.value_or(Device::cpu()); }

  RunOptions options_;
  SizeBinding sizes_;
};

}  // namespace ndg::core

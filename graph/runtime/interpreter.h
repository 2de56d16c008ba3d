#pragma once

#include "graph/eager/dispatch.h"
#include "graph/runtime/profile.h"

namespace ndg::core {

class ReusedArrays;

// Runs a graph node by node. Only the nodes that lead to the wanted values run, and each value is dropped after its
// last use. With `optimize` off, a fused op runs as its body and a fused loop as its nodes, so this is the oracle for
// every pass.
class Interpreter {
 public:
  using Lookup = std::function<Value(ValueId)>;
  using RunRegion = std::function<Values(const Region&, const Values& inputs)>;

  // `sizes` binds the Dims of a traced graph, and must outlive this. Regions run node by node too, unless there is
  // another way.
  explicit Interpreter(const RunOptions& options, SizeBinding sizes = {}, Profile* profile = nullptr,
                       RunRegion run_region = {})
      : options_(options), sizes_(sizes), profile_(profile), run_region_(std::move(run_region)) {}

  // The results of a typed graph's ops are then taken from these, which must outlive this.
  Interpreter& reusing(ReusedArrays& arrays) {
    reused_ = &arrays;
    return *this;
  }

  // `inputs` runs parallel to the graph's. One that the wanted values do not depend on may be absent.
  Values run(const Graph& graph, const Values& inputs, const ValueIds& wanted) const;
  Values run(const Graph& graph, const Values& inputs) const { return run(graph, inputs, graph.outputs); }
  // Returns one result for each of the node's outputs.
  Values run_node(const Graph& graph, const Node& node, const Lookup& values) const;

 private:
  bool falls_back_to_host(const Node& node) const;
  Values compute(const Graph& graph, const Node& node, const Lookup& values) const;
  Values run_region(const Region& region, Values arguments, const Lookup& values) const;
  Values run_while(const Node& node, Values inputs, const Lookup& values) const;
  NDArray stacked(const std::vector<NDArray>& slices, const ValueInfo& slice) const;

  RunOptions options_;
  SizeBinding sizes_;
  Profile* profile_;
  RunRegion run_region_;
  ReusedArrays* reused_ = nullptr;
};

}  // namespace ndg::core

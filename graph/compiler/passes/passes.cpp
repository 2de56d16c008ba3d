#include "graph/compiler/passes/passes.h"

#include "graph/compiler/exactness.h"
#include "graph/compiler/fusion/fusion.h"

namespace ndg::core {

void match_patterns(Graph& graph, const PassContext& context) {
  graph.prune();
  // A pattern's op rounds otherwise than its nodes do, for instance by multiplying where they divide.
  const std::vector<bool> meets_jump = find_sensitive_values(graph, Sensitivity::Jumps);
  for (const auto match : {match_activation, match_norm, match_attention}) {
    Rewriter(graph, context).apply([&](Rewriter& rewriter, const Node& node) {
      if (node.outputs.size() == 1 && !meets_jump[node.outputs[0]]) match(rewriter, node);
    });
  }
}

void fuse_loop_chains(Graph& graph, const PassContext& /*context*/) {
  graph = fuse_expressions(std::move(graph), Fusing::Chains);
}

void fuse_loops_widely(Graph& graph, const PassContext& /*context*/) {
  graph = fuse_expressions(std::move(graph), Fusing::Widely);
}

}  // namespace ndg::core

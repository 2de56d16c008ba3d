#include "graph/compiler/passes/passes.h"

#include "graph/compiler/exactness.h"
#include "graph/compiler/fusion/fusion.h"

namespace ndg::core {
namespace {

void match_patterns(Graph& graph, Constants& constants, const CompileOptions& options) {
  graph.prune();
  // A pattern's op rounds otherwise than its nodes do, for instance by multiplying where they divide.
  const std::vector<bool> meets_jump = find_sensitive_values(graph, Sensitivity::Jumps);
  for (const auto match : {match_activation, match_norm, match_attention}) {
    Rewriter(graph, constants, options).apply([&](Rewriter& rewriter, const Node& node) {
      if (node.outputs.size() == 1 && !meets_jump[node.outputs[0]]) match(rewriter, node);
    });
  }
  for (Node& node : graph.nodes) {
    for (Region& region : node.regions) {
      auto body = std::make_shared<Graph>(*region.graph);
      match_patterns(*body, constants, options);
      region.graph = std::move(body);
    }
  }
  const std::vector<bool> is_sensitive = find_sensitive_values(graph, Sensitivity::JumpsAndPoles);
  Rewriter(graph, constants, options).apply([&](Rewriter& rewriter, const Node& node) {
    match_layer(rewriter, node, is_sensitive);
  });
  if (options.device.is_cuda()) {
    Rewriter(graph, constants, options).apply(match_resampling);
    Rewriter rewriter(graph, constants, options);
    merge_sibling_layers(graph, rewriter);
    clear_views_away(graph);
  }
}

}  // namespace

Graph optimized(Graph graph, Constants& constants, const CompileOptions& options) {
  if (!options.device.is_cuda()) widen_halves(graph, constants);
  match_patterns(graph, constants, options);
  return fuse_expressions(std::move(graph), options.device.is_cuda() ? Fusing::Widely : Fusing::Chains);
}

}  // namespace ndg::core

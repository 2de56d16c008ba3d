#include "graph/passes/passes.h"

#include "graph/fusion/fusion.h"

namespace ndg::core {
namespace {

void match_patterns(Graph& graph, Constants& constants, const CompileOptions& options) {
  graph.prune();
  for (const auto match : {match_activation, match_norm}) Rewriter(graph, constants, options).apply(match);
  for (Node& node : graph.nodes) {
    for (Region& region : node.regions) {
      auto body = std::make_shared<Graph>(*region.graph);
      match_patterns(*body, constants, options);
      region.graph = std::move(body);
    }
  }
  for (const auto match : {match_attention, match_layer}) Rewriter(graph, constants, options).apply(match);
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

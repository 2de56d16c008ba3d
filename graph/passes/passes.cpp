#include "graph/passes/passes.h"

#include "graph/fusion.h"

namespace ndg::core {
namespace {

void match_patterns(Graph& graph, Constants& constants, Device device) {
  graph.prune();
  for (const auto match : {match_activation, match_norm}) Rewriter(graph, constants).apply(match);
  for (Node& node : graph.nodes) {
    for (Region& region : node.regions) {
      auto body = std::make_shared<Graph>(*region.graph);
      match_patterns(*body, constants, device);
      region.graph = std::move(body);
    }
  }
  if (!device.is_cuda()) {
    for (const auto match : {match_attention, match_layer}) Rewriter(graph, constants).apply(match);
  }
}

}  // namespace

Graph optimized(Graph graph, Constants& constants, Device device) {
  if (!device.is_cuda()) widen_halves(graph, constants);
  match_patterns(graph, constants, device);
  return fuse_expressions(std::move(graph));
}

}  // namespace ndg::core

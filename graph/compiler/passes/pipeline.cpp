#include "graph/compiler/passes/pipeline.h"

#include "graph/backends/backend.h"

namespace ndg::core {
namespace {

void run_in_regions_too(Pass pass, Graph& graph, const PassContext& context) {
  pass(graph, context);
  for (Node& node : graph.nodes) {
    for (Region& region : node.regions) {
      auto body = std::make_shared<Graph>(*region.graph);
      run_in_regions_too(pass, *body, context);
      region.graph = std::move(body);
    }
  }
}

}  // namespace

void PassPipeline::run(Graph& graph, const PassContext& context) const {
  for (const auto& [pass, scope] : passes_)
    scope == Scope::EachRegion ? run_in_regions_too(pass, graph, context) : pass(graph, context);
}

void optimize(Graph& graph, const PassContext& context) {
  PassPipeline pipeline;
  backend_for(context.options.device).add_passes(pipeline);
  pipeline.run(graph, context);
}

}  // namespace ndg::core

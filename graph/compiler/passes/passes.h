// The passes over a traced graph. They match by structure, whatever format the graph came from.
#pragma once

#include "graph/compiler/passes/rewriter.h"

namespace ndg::core {

Graph optimized(Graph graph, Constants& constants, const CompileOptions& options);

void widen_halves(Graph& graph, Constants& constants);

// Each looks at one node, and may replace it. These two give ops of the registry:
void match_activation(Rewriter& graph, const Node& node);  // GELU, swish and hard swish.
void match_norm(Rewriter& graph, const Node& node);        // Softmax, and layer and RMS norm.
// And these give layers, which only plans can run:
void match_attention(Rewriter& graph, const Node& node);
// A product or a convolution with its epilogue, or a norm. `is_sensitive` marks the values that must stay exact.
void match_layer(Rewriter& graph, const Node& node, const std::vector<bool>& is_sensitive);

// These are for a GPU.
void match_resampling(Rewriter& graph, const Node& node);
void clear_views_away(Graph& graph);
void merge_sibling_layers(Graph& graph, Rewriter& rewriter);

}  // namespace ndg::core

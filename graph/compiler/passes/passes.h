// The passes that any back end may put in its pipeline. They match core ops by structure, whatever format the graph
// came from, and make a fused op only if the back end supports it.
#pragma once

#include "graph/compiler/passes/rewriter.h"

namespace ndg::core {

// Finds the activations, norms and attention that exporters write out in smaller ops, by the three patterns below.
void match_patterns(Graph& graph, const PassContext& context);
// Fuses the attention of a graph that also has its gradients, and those too.
void fuse_attention_gradients(Graph& graph, const PassContext& context);
// Has fused attention read grouped heads before they are repeated, and relative positions apart from a mask.
void simplify_attention_operands(Graph& graph, const PassContext& context);
// Writes each rotary embedding without its concatenation, so that loop fusion makes one loop of it.
void fuse_rotary_embeddings(Graph& graph, const PassContext& context);
// Gives each matmul and convolution the bias, batch norm, residual and activation that follow it.
void fuse_epilogues(Graph& graph, const PassContext& context);
// Has a fused convolution find the mean of its result over the pixels too.
void fuse_conv_means(Graph& graph, const PassContext& context);
// Has the matmuls, convolutions, max pools and views of dequantised values work on their codes.
void lower_qdq(Graph& graph, const PassContext& context);
// Gives each integer matmul and convolution the element-wise work that follows it, up to the next layer's codes.
void fuse_integer_epilogues(Graph& graph, const PassContext& context);
// Under mixed precision, has the quantisations that are left multiply where they divide, which a loop does far quicker.
void quantize_by_reciprocals(Graph& graph, const PassContext& context);
// Makes fused ops of the layer norms and RMS norms whose gain and bias are one row.
void fuse_norms(Graph& graph, const PassContext& context);
// Makes one fused op of interpolations along two neighbouring axes.
void fuse_interpolations(Graph& graph, const PassContext& context);
// Makes one wider matmul of the fused ones that read one value, as the Q, K and V projections do.
void fuse_qkv_projections(Graph& graph, const PassContext& context);
// In a decoder of a half type, has the residuals that SkipLayerNormalization adds in float32 be added in that type, as
// other exporters do, so that a matmul can take them over.
void narrow_residual_sums(Graph& graph, const PassContext& context);
// Makes a projection of each fused matmul of a decoder, with the norm before it and its siblings or its gate. In other
// graphs it does so for the gated ones.
void fuse_projections(Graph& graph, const PassContext& context);
// Under that precision, has the large matmuls with constant weights multiply float8 codes.
void lower_to_float8(Graph& graph, const PassContext& context);
// Moves a reshape from between a residual sum and a norm to the terms, so that the two can be one loop.
void hoist_reshapes(Graph& graph, const PassContext& context);
// Drops the views that change nothing, and moves each of the others up to its input, out from between two loops.
void hoist_views(Graph& graph, const PassContext& context);
// These two are loop fusion, which goes into regions by itself. The second also makes loops of several results.
void fuse_loop_chains(Graph& graph, const PassContext& context);
void fuse_loops_widely(Graph& graph, const PassContext& context);

// A pattern looks at one node, and may replace it.
void match_activation(Rewriter& graph, const Node& node);  // It finds GELU, swish and hard swish.
void match_norm(Rewriter& graph, const Node& node);        // It finds softmax, layer norm and RMS norm.
void match_attention(Rewriter& graph, const Node& node);

struct CodeScale {
  DType dtype;
  float scale;
  int32_t zero_point;

  bool operator==(const CodeScale&) const = default;
};
// The node quantises or dequantises. This gives nothing unless it has one constant zero point, and one constant scale
// that is positive and far from overflowing or underflowing.
std::optional<CodeScale> code_scale_of(const Rewriter& graph, const Node& node);

}  // namespace ndg::core

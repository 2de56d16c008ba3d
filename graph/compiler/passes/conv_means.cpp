// Squeeze-and-excitation takes the mean of a convolution's result, which the convolution can sum while it writes it.
#include "graph/compiler/passes/passes.h"
#include "ops/axes.h"

namespace ndg::core {
namespace {

bool averages_pixels(const Node& node, int64_t rank) {
  if (node.inputs.size() != 1 || !node.attributes.has("axes")) return false;
  const AxisSet axes = checked_axes(node.attributes.integers("axes"), rank);
  return !axes[0] && !axes[1] && std::cmp_equal(axes.count(), rank - 2);
}

}  // namespace

void fuse_conv_means(Graph& graph, const PassContext& context) {
  Rewriter(graph, context).apply([](Rewriter& rewriter, const Node& node) {
    const Node* conv = node.is(ops::reduce_mean) ? rewriter.producer(node.inputs[0], ops::fused_conv) : nullptr;
    if (conv == nullptr) return;
    const Type image = rewriter.type(conv->outputs[0]);
    const NamedAttributes attributes = named_attributes(*conv);
    if (!averages_pixels(node, image.rank()) || conv->attributes.integers("order") != channels_last(image.rank()) ||
        !rewriter.supports(ops::fused_conv_mean, rewriter.types(conv->inputs), attributes))
      return;
    const ValueIds results = rewriter.add_before_all(*conv, ops::fused_conv_mean, conv->inputs, attributes,
                                                     {image, {image.dtype, slice(image.shape, 0, 2)}});
    rewriter.replace(*conv, ops::identity, {results[0]});
    rewriter.replace(node, ops::reshape, {results[1]}, {{"shape", rewriter.type(node.outputs[0]).shape}});
  });
}

}  // namespace ndg::core

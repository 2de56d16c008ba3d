// Convolution on CUDA. A fused convolution is in NHWC, which the tensor cores want.
#include "graph/backends/common/strided.h"
#include "graph/backends/cuda/conv_kernels.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/library_call.h"
#include "graph/compiler/passes/rewriter.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

// The tensor cores read 16 bytes at a time, or 8 in cuDNN's kernels for colour images.
constexpr int64_t kChannelMultiple = 8;

// Off the tensor cores NHWC gains nothing, and cuDNN has no precompiled kernels with GELU.
bool supports_fused(const NodeView& node) {
  const helpers::Activation activation = fused::activation_of(node.call);
  return uses_tensor_cores(node) && node.has_only(node.dtype()) && node.call.input(0).rank() <= kMaxImageRank &&
         (activation.is_none() || activation.is_relu()) && !node.call.has_input(fused::kGate) &&
         libraries_take_epilogue(node);
}

std::unique_ptr<Kernel> prepare_fused(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  const NDArray& x = inputs[fused::X].dense();
  const NDArray& weights = inputs[fused::Weights].dense();
  const int64_t groups = node.call.integer("groups");
  const helpers::Window window = conv_window(node.call);
  const Shape shape = conv_result_shape(node);
  const Axes order = channels_last(x.rank());
  const bool is_depthwise = helpers::is_depthwise(groups, weights.shape());
  const int64_t multiple = x.shape()[1] <= kChannelMultiple / 2 ? kChannelMultiple / 2 : kChannelMultiple;
  const auto with_padded_channels = [&](const NDArray& array, const Axes& wanted) {
    Shape padded = array.shape();
    if (groups == 1) padded[1] = ceil_divide(padded[1], multiple) * multiple;
    return context.converted(array, context.output_dtype(0), wanted, padded);
  };
  const bool needs_padding = groups == 1 && x.shape()[1] % multiple != 0;
  const NDArray image =
      needs_padding ? with_padded_channels(x, order) : as_spaced_rows(context, x, context.output_dtype(0), order);
  return library_kernel(is_depthwise ? "depthwise" : "conv", node, context, image,
                        with_padded_channels(weights, is_depthwise ? filters_last(x.rank()) : order), shape, order,
                        [device = context.device(), window, groups](const View& input, const View& filters,
                                                                    const View& result, const LibraryOptions& options) {
                          convolve(device, window, groups, input, filters, options, result);
                        });
}

void run_plain(const Operands& on, const Call& call) {
  const View& output = on.outputs[0];
  std::optional<DenseInput> bias;
  LibraryOptions options;
  if (call.has_input(fused::Bias))
    options.epilogue.bias = bias.emplace(on.device, on.inputs[fused::Bias], output.dtype).data;
  const Axes order = helpers::image_order(output.rank(), helpers::is_channels_last(output));
  write_dense(on.device, output, output.dtype, order, [&](const View& dense) {
    convolve(on.device, conv_window(call), call.integer("groups"), on.inputs[0], on.inputs[1], options, dense);
  });
}

}  // namespace

void add_conv_biases(Graph& graph, const PassContext& context) {
  Rewriter(graph, context).apply([](Rewriter& rewriter, const Node& node) {
    if (!node.is(ops::fused_conv) || node.inputs.size() < fused::InputCount || node.inputs[fused::Bias] != kAbsent)
      return;
    const Dim filters = rewriter.type(node.inputs[fused::Weights]).size(0);
    const bool has_epilogue =
        node.inputs[fused::Residual] != kAbsent || !fused::activation_of(node.attributes).is_none();
    if (!has_epilogue || !filters.is_fixed()) return;
    const DType dtype = rewriter.type(node.outputs[0]).dtype;
    rewriter.set_input(node, fused::Bias,
                       rewriter.add_before(node, ops::fill, {}, {{"shape", filters}, {"value", 0}, {"dtype", dtype}}));
  });
}

void add_conv_kernels(KernelTable& table) {
  for (const auto add : {add_depthwise_kernels, add_stem_kernel, add_narrow_conv_kernel, add_conv_gemm_kernels})
    add(table);
  table.add({ops::fused_conv, prepare_fused, supports_fused});
  table.add({ops::convolution, [](const NodeView& node, PlanContext& context) {
               return strided_kernel("conv", node, context, run_plain);
             }});
}

}  // namespace ndg::core::cuda_backend

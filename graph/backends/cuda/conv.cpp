// Convolution on CUDA. A fused convolution is in NHWC, which the tensor cores want.
#include "graph/backends/common/strided.h"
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

bool has_separate_windows(const helpers::Window& window) {
  const auto are_all = [](const Shape& sizes, int64_t value) {
    return std::ranges::count(sizes, value) == std::ssize(sizes);
  };
  return window.size == window.strides && are_all(window.dilations, 1) && are_all(window.pads_before, 0) &&
         are_all(window.pads_after, 0);
}

// Windows that do not overlap, as in a 1 x 1 convolution or a patch embedding, are the rows of a GEMM. Their elements
// keep the order that they have in memory.
std::unique_ptr<Kernel> prepare_patches(const NodeView& node, PlanContext& context, const helpers::Window& window,
                                        const Shape& result) {
  const Values& inputs = context.stored_inputs();
  const NDArray& x = inputs[fused::X].dense();
  const NDArray& weights = inputs[fused::Weights].dense();
  const Axes order = helpers::image_order(x.rank(), x.strides()[1] == 1);
  Shape shape = {x.shape()[0]};
  Strides strides = {x.strides()[0]};
  for (int axis = 2; axis < x.rank(); ++axis) {
    shape.push_back(result[axis]);
    strides.push_back(x.strides()[axis] * window.strides[axis - 2]);
  }
  for (int position = 1; position < x.rank(); ++position) {
    shape.push_back(weights.shape()[order[position]]);
    strides.push_back(x.strides()[order[position]]);
  }
  const int64_t filters = result[1];
  const int64_t depth = weights.count() / filters;
  const int64_t rows = element_count(result) / filters;
  const DType dtype = context.output_dtype(0);
  const NDArray patches = context.converted(x.view(shape, strides), dtype, Axes()).view({rows, depth}, {depth, 1});
  return gemm_kernel("patch gemm", node, context, patches,
                     context.converted(weights, dtype, order).view({depth, filters}, {1, depth}), {rows, filters});
}

std::unique_ptr<Kernel> prepare_fused(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  const NDArray& x = inputs[fused::X].dense();
  const NDArray& weights = inputs[fused::Weights].dense();
  const int64_t groups = node.call.integer("groups");
  const helpers::Window window = conv_window(node.call);
  const Shape shape = result_shape(window, x.shape(), weights.shape()[0]);
  if (groups == 1 && has_separate_windows(window)) return prepare_patches(node, context, window, shape);

  const Axes order = channels_last(x.rank());
  const bool is_depthwise = helpers::is_depthwise(groups, weights.shape());
  const int64_t multiple = x.shape()[1] <= kChannelMultiple / 2 ? kChannelMultiple / 2 : kChannelMultiple;
  const auto with_padded_channels = [&](const NDArray& array, const Axes& wanted) {
    Shape padded = array.shape();
    if (groups == 1) padded[1] = ceil_divide(padded[1], multiple) * multiple;
    return context.converted(array, context.output_dtype(0), wanted, padded);
  };
  const NDArray image = with_padded_channels(x, order);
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
  table.add({ops::fused_conv, prepare_fused, supports_fused});
  table.add({ops::convolution, [](const NodeView& node, PlanContext& context) {
               return strided_kernel("conv", node, context, run_plain);
             }});
}

}  // namespace ndg::core::cuda_backend

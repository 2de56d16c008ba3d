// A fused depthwise convolution on CUDA. It takes any activation, and can sum its results for their mean.
#include "helpers/cuda/conv/depthwise.h"
#include "graph/backends/cuda/conv_kernels.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

bool supports(const NodeView& node) {
  return suits_own_conv_kernels(node) && helpers::is_depthwise(node.call.integer("groups"), weights_shape(node)) &&
         fits_depthwise_kernel(node.dtype(), conv_window(node.call));
}

// Returns the sums of the strips, if the node has a mean.
Value add_convolution(const NodeView& node, PlanContext& context) {
  const NDArray& x = context.stored_inputs()[fused::X].dense();
  const NDArray& weights = context.stored_inputs()[fused::Weights].dense();
  const DType dtype = context.output_dtype(0);
  const Axes order = channels_last(x.rank());
  const helpers::Window window = conv_window(node.call);
  const Shape shape = conv_result_shape(node);
  const bool has_mean = context.output_count() > 1;
  Value sums;
  context.add_step([&] {
    const BoundView image = context.bind_view(as_spaced_rows(context, x, dtype, order));
    const BoundView filters = context.bind_view(context.converted(weights, dtype, filters_last(x.rank())));
    const BoundEpilogue bound(node, context);
    const Depthwise kernel(context.device(),
                           {window, shape[1], image.layout, filters.layout, bound.result_as(shape, order).layout, true},
                           fused::activation_of(node.call), node.call.has_input(fused::Residual), has_mean);
    kernel.precompile();
    if (has_mean) sums = context.temporary(DType::Float32, {shape[0], kernel.strips(), shape[1]}, {});
    return make_kernel("depthwise", [=, result = bound.result(), epilogue = bound.at_run_time(),
                                     partial = context.bind(sums)](const RunContext& run) {
      kernel.run(run.at(image.address), run.at(filters.address), epilogue(run), run.at(result), run.at(partial));
    });
  });
  return sums;
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Value sums = add_convolution(node, context);
  if (!sums.is_present()) return nullptr;
  Formula formula;
  formula.reduce_over(AxisSet().set(1));
  const int64_t pixels = element_count(spatial_sizes(context.output_shape(0)));
  const Expr mean = row_sum(formula.input(0, DType::Float32)) / Expr::parameter(static_cast<double>(pixels));
  context.add_loop("mean", formula.finish({cast(mean, DType::Float32)}), sums.shape(), {sums},
                   {context.make_output(1)});
  return nullptr;
}

}  // namespace

void add_depthwise_kernels(KernelTable& table) {
  for (const ops::Handle op : {ops::fused_conv, ops::fused_conv_mean}) table.add({op, prepare, supports});
}

}  // namespace ndg::core::cuda_backend

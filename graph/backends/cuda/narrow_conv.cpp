// A fused convolution with few filters in each group on CUDA, as RegNet's are.
#include "helpers/cuda/conv/narrow_conv.h"
#include "graph/backends/cuda/conv_kernels.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

// A wider convolution is faster as a GEMM. Ours takes no groups, and cuDNN copies most of those to pad them.
bool supports(const NodeView& node) {
  constexpr int64_t kMaxFilters = 64;
  constexpr int64_t kMaxChannels = 48;
  if (!suits_own_conv_kernels(node)) return false;
  const Shape weights = weights_shape(node);
  const int64_t groups = node.call.integer("groups");
  const helpers::Window window = conv_window(node.call);
  const bool shares_pixels = !std::ranges::equal(window.size, window.strides, std::less_equal());
  return (groups > 1 || (weights[0] <= kMaxFilters && weights[1] <= kMaxChannels && shares_pixels)) &&
         fits_narrow_conv(storage_type(node.options, node.dtype()), window, groups, weights);
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const NDArray& x = context.stored_inputs()[fused::X].dense();
  const DType dtype = context.output_dtype(0);
  const Axes order = channels_last(x.rank());
  const BoundView image = context.bind_view(as_spaced_rows(context, x, dtype, order));
  const BoundView filters =
      context.bind_view(context.converted(context.stored_inputs()[fused::Weights].dense(), dtype, order));
  const BoundEpilogue bound(node, context);
  const BoundView result = bound.result_as(conv_result_shape(node), order);
  const NarrowConv kernel(
      context.device(),
      {conv_window(node.call), node.call.integer("groups"), image.layout, filters.layout, result.layout, true},
      fused::activation_of(node.call), node.call.has_input(fused::Residual));
  return make_kernel("narrow conv", [=, epilogue = bound.at_run_time()](const RunContext& run) {
    kernel.run(run.view(image), run.view(filters), epilogue(run), run.view(result));
  });
}

}  // namespace

void add_narrow_conv_kernel(KernelTable& table) { table.add({ops::fused_conv, prepare, supports}); }

}  // namespace ndg::core::cuda_backend

// A fused convolution of an image of few channels on CUDA. It reads the image as it is, and takes any activation.
#include "helpers/cuda/conv/stem.h"
#include "graph/backends/cuda/conv_kernels.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

bool supports(const NodeView& node) {
  return suits_own_conv_kernels(node) && node.call.integer("groups") == 1 && !node.call.has_input(fused::Residual) &&
         element_count(spatial_sizes(weights_shape(node))) > 1 &&
         fits_stem_kernel(storage_type(node.options, node.dtype()), conv_window(node.call), weights_shape(node));
}

NDArray as_fragments(PlanContext& context, const NDArray& weights) {
  const DType dtype = context.output_dtype(0);
  const Shape shape = weights.shape();
  const int64_t width = ceil_divide(shape[3], kStemTapsInStep) * kStemTapsInStep;
  const NDArray padded =
      context.converted(weights, dtype, Axes{2, 3, 0, 1}, {shape[0], kStemChannels, shape[2], width});
  const Shape pairs = {shape[2] * width, shape[0] / 2, 2, 2, 2};
  return context.converted(padded.view(pairs, c_strides(pairs)), dtype, Axes{0, 1, 3, 2, 4});
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const NDArray& x = context.stored_inputs()[fused::X].dense();
  const NDArray& weights = context.stored_inputs()[fused::Weights].dense();
  const helpers::Window window = conv_window(node.call);
  const BoundView image = context.bind_view(x);
  const BoundView filters = context.bind_view(as_fragments(context, weights));
  const BoundEpilogue bound(node, context);
  const BoundView result = bound.result_as(conv_result_shape(node), channels_last(x.rank()));
  const Device device = context.device();
  precompile_stem(device, {window, 1, image.layout, filters.layout, result.layout, true},
                  fused::activation_of(node.call));
  return make_kernel("stem", [=, epilogue = bound.at_run_time()](const RunContext& run) {
    convolve_stem(device, {window, 1, run.view(image), run.view(filters), run.view(result), true}, epilogue(run));
  });
}

}  // namespace

void add_stem_kernel(KernelTable& table) { table.add({ops::fused_conv, prepare, supports}); }

}  // namespace ndg::core::cuda_backend

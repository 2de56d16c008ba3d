// The fused convolutions on CUDA that are GEMMs: those whose windows do not overlap, and on Hopper most others.
#include "graph/backends/cuda/conv_kernels.h"
#include "graph/backends/cuda/library_call.h"
#include "graph/backends/cuda/stepped_gemm.h"
#include "helpers/cuda/gemm/hopper_gemm.h"

namespace ndg::core::cuda_backend {
namespace {

using helpers::cuda::HopperGemm;

bool has_separate_windows(const helpers::Window& window) {
  const auto are_all = [](const Shape& sizes, int64_t value) {
    return std::ranges::count(sizes, value) == std::ssize(sizes);
  };
  return window.size == window.strides && are_all(window.dilations, 1) && are_all(window.pads_before, 0) &&
         are_all(window.pads_after, 0);
}

bool supports_patches(const NodeView& node) {
  const Call& call = node.call;
  if (!uses_tensor_cores(node) || !node.has_only(node.dtype()) || call.integer("groups") != 1 ||
      call.input(fused::X).rank() > kMaxImageRank || !has_separate_windows(conv_window(call)))
    return false;
  const Shape weights = weights_shape(node);
  const bool is_pointwise = element_count(spatial_sizes(weights)) == 1;
  const bool takes_gate = is_pointwise && is_half(storage_type(node.options, node.dtype()));
  return (takes_gate || !call.has_input(fused::kGate)) && gemm_takes_epilogue(node, weights[0]);
}

// Windows that do not overlap, as in a 1 x 1 convolution or a patch embedding, are the rows of a GEMM. Their elements
// keep the order that they have in memory.
std::unique_ptr<Kernel> prepare_patches(const NodeView& node, PlanContext& context) {
  const Shape result = conv_result_shape(node);
  const Values& inputs = context.stored_inputs();
  const NDArray& x = inputs[fused::X].dense();
  const NDArray& weights = inputs[fused::Weights].dense();
  const Axes order = helpers::image_order(x.rank(), x.strides()[1] == 1);
  const int64_t filters = result[1];
  const int64_t depth = weights.count() / filters;
  const int64_t rows = element_count(result) / filters;
  const DType dtype = context.output_dtype(0);
  // The pixels of a 1 x 1 convolution may be slices of wider ones.
  const NDArray windows = windows_of(x, conv_window(node.call), order);
  const std::optional<Strides> flat = reshaped_strides(windows.shape(), windows.strides(), {rows, depth});
  const NDArray patches = flat ? as_spaced_rows(context, windows.view({rows, depth}, *flat), dtype, {0, 1})
                               : context.converted(windows, dtype, Axes()).view({rows, depth}, {depth, 1});
  return gemm_kernel("patch gemm", node, context, patches,
                     context.converted(weights, dtype, order).view({depth, filters}, {1, depth}), {rows, filters});
}

// A signal is taken as an image of one row.
helpers::Window window_of_image(helpers::Window window) {
  if (window.axes() > 1) return window;
  for (Shape* list : {&window.size, &window.strides, &window.dilations}) list->insert(list->begin(), 1);
  for (Shape* list : {&window.pads_before, &window.pads_after}) list->insert(list->begin(), 0);
  return window;
}

// Each tap's channels are padded to a whole step of the GEMM, which too few of them would mostly waste.
bool supports_implicit(const NodeView& node) {
  constexpr int64_t kMinChannels = 32;
  if (!suits_own_conv_kernels(node) || node.call.integer("groups") != 1) return false;
  const Shape weights = weights_shape(node);
  const DType dtype = storage_type(node.options, node.dtype());
  return weights[1] >= kMinChannels && weights[1] * size_of(dtype) % HopperGemm::kDepthBytes == 0 &&
         fits_hopper_gemm(node.options.device, dtype, weights[0]) &&
         HopperGemm::takes(window_of_image(conv_window(node.call)));
}

// cuDNN is faster for a 1 x 1 filter with a stride.
bool beats_cudnn(const NodeView& node, const PlanContext& /*context*/) {
  return element_count(spatial_sizes(weights_shape(node))) > 1;
}

// TMA gathers the windows, as the rows of an implicit GEMM.
std::unique_ptr<Kernel> prepare_implicit(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  const DType dtype = context.output_dtype(0);
  const Axes order = channels_last(inputs[fused::X].dense().rank());
  NDArray image = as_spaced_rows(context, inputs[fused::X].dense(), dtype, order).permute(order);
  const int64_t pixel_step = helpers::row_stride(layout_of(image), all_axes(image.rank())).value();
  Shape shape = image.shape();
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  image = image.view(shape, c_strides({shape[0], shape[1], shape[2], pixel_step}));

  Shape padded = weights_shape(node);
  const int64_t step = HopperGemm::kTapBytes / size_of(dtype);
  padded[1] = ceil_divide(padded[1], step) * step;
  const int64_t filters = padded[0];
  const int64_t depth = element_count(padded) / filters;
  const NDArray weights = context.converted(inputs[fused::Weights].dense(), dtype, order, padded);
  return gemm_kernel("implicit gemm", node, context, image, weights.view({depth, filters}, {1, depth}),
                     {element_count(conv_result_shape(node)) / filters, filters},
                     window_of_image(conv_window(node.call)));
}

}  // namespace

void add_conv_gemm_kernels(KernelTable& table) {
  table.add({ops::fused_conv, prepare_patches, supports_patches});
  table.add({ops::fused_conv, prepare_implicit, supports_implicit, beats_cudnn});
}

}  // namespace ndg::core::cuda_backend

// The gradients of convolution on CUDA, and the matmul that gives the gradient of a float32 weight. On the tensor cores
// they read the half types and the NHWC layout that the forward pass left.
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "graph/eager/dispatch.h"
#include "helpers/cuda/gemm/gemm.h"
#include "helpers/gemm.h"
#include "libnd4j/memory/transfers.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

constexpr int64_t kChannelMultiple = 8;

enum Input : uint8_t { Image, Weights, Arriving };

// The result is a dense matrix, of the operands' dtype or of float32.
void multiply(Device device, const View& a, const View& b, const View& result, LibraryOptions options) {
  if (result.dtype == a.dtype) return matmul(device, a, b, result, options);
  const LibraryOptions plain = options;
  options.widens_result = true;
  const View as_operands{result.data, a.dtype, result.shape, result.strides};
  helpers::matmul(device, a, b, as_operands, a.dtype, [&](const helpers::Gemm& problem) {
    if (!libraries(device).multiply(problem, options, Workspace(device).allocator()))
      matmul(device, a, b, result, plain);
  });
}

std::unique_ptr<Kernel> product_kernel(std::string_view name, PlanContext& context, const NDArray& a, const NDArray& b,
                                       const NDArray& output) {
  const BoundView left = context.bind_view(a);
  const BoundView right = context.bind_view(b);
  const BoundView result = context.bind_view(output.view({a.shape()[0], b.shape()[1]}, {b.shape()[1], 1}));
  return make_kernel(
      name, [=, options = library_options(context.options()), device = context.device()](const RunContext& run) {
        multiply(device, run.view(left), run.view(right), run.view(result), options);
      });
}

bool is_plain_product(const NodeView& node) {
  const Call& call = node.call;
  for (size_t input = fused::Bias; input < call.input_count(); ++input) {
    if (call.has_input(input)) return false;
  }
  return node.has_only(DType::Float32) && call.input(fused::X).rank() == 2 && call.input(fused::Weights).rank() == 2 &&
         fused::activation_of(call).is_none() && call.integers("order") == all_axes(std::ssize(call.sizes("shape")));
}

bool widens_halves(const NodeView& /*node*/, const PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  return context.output_dtype(0) == DType::Float32 && is_half(inputs[fused::X].dtype()) &&
         inputs[fused::X].dtype() == inputs[fused::Weights].dtype();
}

std::unique_ptr<Kernel> prepare_widening_product(const NodeView& /*node*/, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  return product_kernel("widening gemm", context, inputs[fused::X].dense(), inputs[fused::Weights].dense(),
                        context.make_output(0));
}

// cuDNN pads both sides alike, so that must give as many windows as there are.
bool supports_weights_gradient(const NodeView& node) {
  if (!fits_gradient_kernels(node)) return false;
  const Dims& image = node.call.input(Image).shape;
  const Type& weights = node.call.input(Weights);
  const Dims& windows = node.call.input(Arriving).shape;
  for (int64_t axis = 2; axis < weights.rank(); ++axis) {
    const auto setting = [&](const char* name) { return Dim(window_attribute(node.call, name)[axis - 2]); };
    const Dim before = setting("pads_before");
    const Dim span = (weights.size(axis) - 1) * setting("dilations") + 1;
    const Dim covered = (windows[axis] - 1) * setting("strides") + span;
    const Dim spare = image[axis] + 2 * before - covered;
    if (before >= span || spare < 0 || spare >= setting("strides")) return false;
  }
  return max(product(image), product(windows)) <= kMaxElements;
}

// cuDNN's quick float32 engine for this adds in no fixed order, so float32 keeps the composite.
bool supports_input_gradient(const NodeView& node) {
  return is_half(storage_type(node.options, node.dtype())) && supports_weights_gradient(node);
}

// Prepares either gradient, from the one that arrives and the convolution's other operand.
class ConvGradient {
 public:
  ConvGradient(const NodeView& node, PlanContext& context, Input wanted)
      : node_(node),
        context_(context),
        wanted_(wanted),
        dtype_(storage_type(node.options, node.dtype())),
        is_nhwc_(uses_tensor_cores(node) || helpers::is_channels_last(layout_of(input(Arriving)))),
        order_(helpers::image_order(input(Image).rank(), is_nhwc_)),
        window_(conv_window(node.call)),
        groups_(node.call.integer("groups")) {}

  std::unique_ptr<Kernel> prepare() const { return is_pointwise() ? as_gemm() : by_cudnn(); }

 private:
  const NDArray& input(Input which) const { return context_.stored_inputs()[which].dense(); }
  Input other() const { return wanted_ == Image ? Weights : Image; }

  bool is_pointwise() const {
    return is_nhwc_ && groups_ == 1 && element_count(window_.size) == 1 && element_count(window_.strides) == 1;
  }

  // Returns an operand with a row for each pixel, or for each filter.
  NDArray matrix(Input which) const {
    const int64_t columns = input(which).shape()[1];
    return context_.converted(input(which), dtype_, order_)
        .view({input(which).count() / columns, columns}, {columns, 1});
  }

  std::unique_ptr<Kernel> as_gemm() const {
    const NDArray arriving = matrix(Arriving);
    const NDArray operand = matrix(other());
    if (wanted_ == Image)
      return product_kernel("input gradient gemm", context_, arriving, operand,
                            context_.make_output(0, order_, dtype_));
    return product_kernel("weights gradient gemm", context_, arriving.permute({1, 0}), operand,
                          context_.make_output(0, order_, node_.dtype()));
  }

  // The tensor cores read 16 bytes at a time.
  Shape padded(Input which) const {
    Shape shape = input(which).shape();
    if (groups_ == 1 && uses_tensor_cores(node_)) shape[1] = ceil_divide(shape[1], kChannelMultiple) * kChannelMultiple;
    return shape;
  }

  NDArray make_result() const {
    if (padded(wanted_) == input(wanted_).shape()) return context_.make_output(0, order_, dtype_);
    NDArray whole = context_.temporary(dtype_, padded(wanted_), order_);
    context_.set_output(0, whole.view(input(wanted_).shape(), whole.strides()));
    return whole;
  }

  std::unique_ptr<Kernel> by_cudnn() const {
    const BoundView arriving = context_.bind_view(context_.converted(input(Arriving), dtype_, order_));
    const BoundView operand = context_.bind_view(context_.converted(input(other()), dtype_, order_, padded(other())));
    const BoundView result = context_.bind_view(make_result());
    const bool of_image = wanted_ == Image;
    return make_kernel(of_image ? "input gradient" : "weights gradient",
                       [=, call = node_.call, window = window_, groups = groups_, is_nhwc = is_nhwc_,
                        options = library_options(node_.options), device = context_.device()](const RunContext& run) {
                         const helpers::Convolution problem{window,
                                                            groups,
                                                            run.view(of_image ? result : operand),
                                                            run.view(of_image ? operand : result),
                                                            run.view(arriving),
                                                            is_nhwc};
                         const ConvDirection direction =
                             of_image ? ConvDirection::InputGradient : ConvDirection::WeightsGradient;
                         if (!libraries(device).convolve(problem, direction, options, Workspace(device).allocator()))
                           run_body(device, call, problem, run.view(result));
                       });
  }

  // Where cuDNN has no algorithm, the interpreter runs the op's composite body.
  static void run_body(Device device, const Call& call, const helpers::Convolution& problem, const View& result) {
    const auto borrowed = [&](const View& view) { return Value(NDArray::borrow(view, device, nullptr, true)); };
    count_host_step();
    const Values inputs = {borrowed(problem.input), borrowed(problem.weights), borrowed(problem.output)};
    assign(run_op(call.op(), inputs, call, {device, false}).front().dense(), borrowed(result).dense(), device);
  }

  const NodeView& node_;
  PlanContext& context_;
  Input wanted_;
  DType dtype_;
  bool is_nhwc_;
  Axes order_;
  helpers::Window window_;
  int64_t groups_;
};

template <Input Wanted>
std::unique_ptr<Kernel> prepare_conv_gradient(const NodeView& node, PlanContext& context) {
  return ConvGradient(node, context, Wanted).prepare();
}

}  // namespace

void add_gradient_kernels(KernelTable& table) {
  table.add({ops::fused_matmul, prepare_widening_product, is_plain_product, widens_halves});
  table.add({ops::convolution_input_gradient, prepare_conv_gradient<Image>, supports_input_gradient});
  table.add({ops::convolution_weights_gradient, prepare_conv_gradient<Weights>, supports_weights_gradient});
}

}  // namespace ndg::core::cuda_backend

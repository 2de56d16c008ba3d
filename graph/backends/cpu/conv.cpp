// Convolution and the gradient of its input on the CPU. Our NHWC kernels take all fused convolutions. A plain one goes
// to oneDNN, which is faster for all but tiny images when the weights are not packed and the layout must be kept.
#include "helpers/cpu/conv/conv.h"
#include "graph/backends/common/fused_operands.h"
#include "graph/backends/common/strided.h"
#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cpu/operands.h"
#include "helpers/cpu/gemm/gemm.h"
#include "helpers/cpu/onednn/float32.h"
#include "helpers/gemm.h"
#include "helpers/im2col.h"
#include "ops/axes.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cpu_backend {
namespace {

using namespace helpers::cpu;

constexpr Device kHost = Device::cpu();

bool is_float32_image(const NodeView& node) { return is_float32(node) && node.call.input(0).rank() <= kMaxImageRank; }
bool fits_nhwc_kernels(const NodeView& node) { return is_float32_image(node) && !node.call.has_input(fused::kGate); }

bool fits_gated_kernel(const NodeView& node) {
  const Call& call = node.call;
  if (!call.has_input(fused::kGate) || !is_float32_image(node) || uses_bfloat16(node.options)) return false;
  const int64_t rank = call.input(0).rank();
  const auto are_all = [&](const char* name, int64_t value) {
    return per_axis(call, name, rank - 2, value) == Dims(rank - 2, value);
  };
  return call.size("groups") == 1 && product(slice(call.input(fused::Weights).shape, 2, rank)) == 1 &&
         are_all("strides", 1) && are_all("pads_before", 0) && are_all("pads_after", 0);
}

std::unique_ptr<Kernel> prepare_gated(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const BoundEpilogue bound(node, context);
  const Axes order = channels_last(node.call.input(0).rank());
  const NDArray image = context.in_order(inputs[fused::X].dense(), order);
  const NDArray& weights = inputs[fused::Weights].dense();
  const helpers::Window window = conv_window(node.call);
  const ConvGeometry geometry(window, layout_of(image), result_shape(window, image.shape(), weights.shape()[0]));
  const BoundPanels panels(context, by_groups(weights, 1), true);
  const Address x = context.bind(image);
  const Address gate = context.bind(context.in_order(inputs[fused::kGate].dense(), order));
  if (geometry.channels <= kMaxChunkDepth) bound.overwrite_residual(context);
  return make_kernel("gated conv", [geometry, panels, x, gate, result = bound.result(),
                                    epilogue = bound.at_run_time()](const RunContext& run) {
    convolve_gated({geometry, run.at<float>(x), panels.at(run), run.at<float>(result), epilogue(run)},
                   run.at<float>(gate));
  });
}

#if NDGRAPH_ONEDNN
std::unique_ptr<Kernel> prepare_bfloat16(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const BoundEpilogue bound(node, context);
  const NDArray& image = inputs[fused::X].dense();
  const NDArray& weights = inputs[fused::Weights].dense();
  const helpers::Window window = conv_window(node.call);
  const Bfloat16Conv::Problem problem{window, image.shape(), result_shape(window, image.shape(), weights.shape()[0])};
  const auto packed =
      context.constants().packed<Bfloat16Conv>(weights, Bfloat16Conv::layout_for(problem, weights.shape()), problem);
  const Address x = context.bind(context.converted(image, DType::BFloat16, channels_last(image.rank())));
  return calling_out(make_kernel("bfloat16 conv", [packed, problem, x, result = bound.result(),
                                                   epilogue = bound.at_run_time()](const RunContext& run) {
    packed->convolve(problem, run.at(x), run.at(result));
    apply_epilogue(run.at<float>(result), element_count(problem.result) / problem.result[1], problem.result[1],
                   epilogue(run));
  }));
}
#endif

std::unique_ptr<Kernel> prepare_nhwc(const NodeView& node, PlanContext& context, const BoundEpilogue& bound,
                                     bool must_be_exact) {
  const Values& inputs = context.inputs();
  const NDArray image = with_adjacent_channels(context, inputs[fused::X].dense());
  const NDArray& weights = inputs[fused::Weights].dense();
  const int64_t groups = node.call.integer("groups");
  const helpers::Window window = conv_window(node.call);
  const ConvGeometry geometry(window, layout_of(image), result_shape(window, image.shape(), weights.shape()[0]));
  const bool is_depthwise = helpers::is_depthwise(groups, weights.shape());
  const NDArray grouped = by_groups(weights, is_depthwise ? 1 : groups);
  const BoundPanels panels(context, grouped, !is_depthwise);
  const PackedWeights form(grouped.shape(), nullptr);
  const bool uses_winograd = !must_be_exact && suits_winograd(geometry, form) &&
                             (panels.constant() == nullptr || !gives_exact_totals(*panels.constant()));
  const auto depthwise = suits_depthwise_tiles(geometry) ? &convolve_depthwise_tiled : &convolve_depthwise_nhwc;
  const auto [name, convolve] = is_depthwise    ? std::pair("depthwise", depthwise)
                                : uses_winograd ? std::pair("winograd", &convolve_winograd)
                                                : std::pair("implicit gemm", &convolve_implicit_gemm);
  const Address x = context.bind(image);
  if (convolve != &convolve_implicit_gemm || form.depth() <= kMaxChunkDepth) bound.overwrite_residual(context);
  return make_kernel(name, [convolve, geometry, panels, x, result = bound.result(),
                            epilogue = bound.at_run_time()](const RunContext& run) {
    convolve({geometry, run.at<float>(x), panels.at(run), run.at<float>(result), epilogue(run)});
  });
}

std::unique_ptr<Kernel> prepare_fused(const NodeView& node, PlanContext& context) {
  return prepare_nhwc(node, context, BoundEpilogue(node, context), node.call.flag("is_sensitive"));
}

// No pass has looked at what reads a plain convolution, so Winograd's rounding might show.
std::unique_ptr<Kernel> prepare_plain(const NodeView& node, PlanContext& context) {
  return prepare_nhwc(node, context, BoundEpilogue(context, channels_last(node.call.input(0).rank()), {}), true);
}

// Calls convolve(result) for the totals, and then adds any bias. A loop may not write what it reads, so that takes a
// temporary array.
template <typename Convolve>
void with_bias(const Operands& on, const Call& call, const Convolve& convolve) {
  const View& output = on.outputs[0];
  if (!call.has_input(fused::Bias)) return convolve(output);
  const Scratch totals(kHost, output.dtype, output.shape,
                       helpers::image_order(output.rank(), helpers::is_channels_last(output)));
  convolve(totals);
  View per_channel = on.inputs[fused::Bias];
  per_channel.shape.resize(output.rank() - 1, 1);
  per_channel.strides.resize(output.rank() - 1, 0);
  evaluate(kHost, output, {totals, per_channel}, [](Formula&, const Exprs& x) { return x[0] + x[1]; });
}

void im2col_totals(const Operands& on, const Call& call, const View& totals) {
  convolve_by_im2col(kHost, conv_window(call), call.integer("groups"), on.inputs[0], on.inputs[1], totals,
                     [](const View& a, const View& b, const View& result) {
                       helpers::matmul(kHost, a, b, result, compute_type(result.dtype), gemm);
                     });
}

// Calls convolve(problem) with all three arrays dense and in float32.
template <typename Convolve>
void in_float32(const Operands& on, const Call& call, bool is_nhwc, const View& totals, const Convolve& convolve) {
  const Axes order = helpers::image_order(totals.rank(), is_nhwc);
  const DenseInput image(kHost, on.inputs[0], DType::Float32, order);
  const DenseInput filters(kHost, on.inputs[1], DType::Float32, order);
  write_dense(kHost, totals, DType::Float32, order, [&](const View& dense) {
    convolve({conv_window(call), call.integer("groups"), image, filters, dense, is_nhwc});
  });
}

void run_im2col(const Operands& on, const Call& call) {
  with_bias(on, call, [&](const View& totals) { im2col_totals(on, call, totals); });
}

void run_depthwise_nchw(const Operands& on, const Call& call) {
  with_bias(on, call, [&](const View& totals) { in_float32(on, call, false, totals, convolve_depthwise_nchw); });
}

#if NDGRAPH_ONEDNN
void run_onednn(const Operands& on, const Call& call) {
  with_bias(on, call, [&](const View& totals) {
    bool is_done = false;
    in_float32(on, call, helpers::is_channels_last(totals), totals,
               [&](const helpers::Convolution& problem) { is_done = helpers::onednn::convolve(problem); });
    if (!is_done) im2col_totals(on, call, totals);
  });
}
#endif

Shape output_shape(const Call& call) {
  return result_shape(conv_window(call), to_shape(call.input(0).shape), call.input(1).size(0).value());
}

bool fits_float32_kernels(const NodeView& node) {
  const Call& call = node.call;
  return compute_type(call.common_dtype()) == DType::Float32 &&
         fits_libraries(conv_window(call), to_shape(call.input(0).shape), output_shape(call));
}

bool is_nchw(const NodeView& /*node*/, const PlanContext& context) {
  return !helpers::is_channels_last(layout_of(context.stored_inputs().front()));
}

// The kernel takes each padded plane as one long row, so the padding must not be most of that.
bool fits_depthwise_nchw(const NodeView& node) {
  const helpers::Window window = conv_window(node.call);
  const Dim& channels = node.call.input(0).size(1);
  return window.strides == Shape{1, 1} && channels > 1 && node.call.size("groups") == channels &&
         fits_float32_kernels(node) && window.span(1) - 1 <= output_shape(node.call).back();
}

std::unique_ptr<Kernel> prepare_input_gradient(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const Shape sizes = inputs[1].dense().shape();
  const Axes order = channels_last(std::ssize(sizes));
  const Shape matrix = {1, sizes[0], element_count(sizes) / sizes[0]};
  const NDArray upstream = context.in_order(inputs[2].dense(), order);
  const NDArray gradient = context.make_output(0, order);
  const BoundPanels panels(context, context.in_order(inputs[1].dense(), order).view(matrix, c_strides(matrix)));
  const ConvGeometry geometry(conv_window(node.call), layout_of(gradient), upstream.shape());
  return make_kernel("input gradient", [geometry, panels, from = context.bind(upstream),
                                        to = context.bind(gradient)](const RunContext& run) {
    conv_input_gradient_nhwc(geometry, panels.at(run), run.at<float>(from), run.at<float>(to));
  });
}

// The op's body is a padded convolution. For a small window with no stride that wastes little, and may use Winograd's.
bool gains_from_col2im(const NodeView& node) {
  if (!fits_nhwc_kernels(node)) return false;
  const Call& call = node.call;
  const int64_t rank = call.input(0).rank();
  const Dim taps = product(slice(call.input(1).shape, 2, rank));
  const bool body_wastes = taps > 9 || product(per_axis(call, "strides", rank - 2, 1)) > 1;
  return body_wastes && call.size("groups") == 1 && taps <= kMaxTaps;
}

}  // namespace

void add_conv_kernels(KernelTable& table) {
#if NDGRAPH_ONEDNN
  table.add({ops::fused_conv, prepare_bfloat16,
             [](const NodeView& node) {
               return uses_bfloat16(node.options) && fits_nhwc_kernels(node) && node.call.size("groups") == 1;
             },
             [](const NodeView&, const PlanContext& context) {
               return context.is_constant(context.stored_inputs()[fused::Weights].dense());
             }});
#endif
  table.add({ops::fused_conv, prepare_fused, fits_nhwc_kernels});
  table.add({ops::fused_conv, prepare_gated, fits_gated_kernel});

  table.add({ops::convolution,
             [](const NodeView& node, PlanContext& context) {
               return strided_kernel("depthwise", node, context, run_depthwise_nchw);
             },
             fits_depthwise_nchw, is_nchw});
#if NDGRAPH_ONEDNN
  table.add({ops::convolution,
             [](const NodeView& node, PlanContext& context) {
               return strided_kernel("oneDNN conv", node, context, run_onednn);
             },
             fits_float32_kernels});
#endif
  table.add({ops::convolution, prepare_plain, fits_nhwc_kernels});
  table.add({ops::convolution, [](const NodeView& node, PlanContext& context) {
               return strided_kernel("im2col", node, context, run_im2col);
             }});

  table.add({ops::convolution_input_gradient, prepare_input_gradient, gains_from_col2im});
}

}  // namespace ndg::core::cpu_backend

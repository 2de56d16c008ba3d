// Pooling and the gradient of max pooling on the CPU.
#include "graph/backends/common/strided.h"
#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cpu/operands.h"
#include "helpers/cpu/conv/conv.h"
#include "helpers/cpu/onednn/float32.h"
#include "helpers/im2col.h"
#include "helpers/integer_epilogue.h"
#include "ops/axes.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cpu_backend {
namespace {

using namespace helpers::cpu;

bool fits_nhwc_kernels(const NodeView& node) {
  const int64_t rank = node.call.input(0).rank();
  const bool takes_dtype =
      node.dtype() == DType::Float32 || (helpers::is_byte(node.dtype()) && node.call.op().handle == ops::max_pool);
  return takes_dtype && node.has_only(node.dtype()) && rank <= kMaxImageRank &&
         product(per_axis(node.call, "window", rank - 2, 1)) <= kMaxTaps;
}

// Our kernel has the channels across a vector's lanes, so it needs enough of them. A plan turns NCHW into NHWC for it,
// since the convolutions around a pool want that too. Otherwise it wins only while oneDNN's cost for a call dominates.
bool is_best_in_nhwc(const NodeView& /*node*/, const PlanContext& context) {
  constexpr int64_t kMinChannels = 8;
  const NDArray& image = context.stored_inputs().front().dense();
  const bool fills_lanes = image.shape()[1] >= kMinChannels;
  if (fills_lanes && !context.required_order()) return true;
  const int64_t max_elements = !NDGRAPH_ONEDNN ? INT64_MAX : fills_lanes ? 1 << 17 : 1 << 13;
  return image.strides()[1] == 1 && image.count() <= max_elements;
}

std::unique_ptr<Kernel> prepare_nhwc(const NodeView& node, PlanContext& context) {
  const NDArray image = with_adjacent_channels(context, context.inputs().front().dense());
  const NDArray result = context.make_output(0, channels_last(image.rank()));
  const ConvGeometry geometry(pool_window(node.call), layout_of(image), result.shape());
  return make_kernel("pool", [kind = pool_kind(node.call), dtype = image.dtype(), geometry, from = context.bind(image),
                              to = context.bind(result)](const RunContext& run) {
    dtype == DType::Float32 ? pool_nhwc(kind, geometry, run.at<float>(from), run.at<float>(to))
                            : max_pool_codes_nhwc(dtype, geometry, run.at<uint8_t>(from), run.at<uint8_t>(to));
  });
}

void run_im2col(const Operands& on, const Call& call) {
  pool_by_im2col(on.device, pool_kind(call), pool_window(call), on.inputs[0], on.outputs[0]);
}

#if NDGRAPH_ONEDNN
bool fits_onednn(const NodeView& node) {
  const helpers::Window window = pool_window(node.call);
  const Shape image = to_shape(node.call.input(0).shape);
  return compute_type(node.dtype()) == DType::Float32 &&
         fits_libraries(window, image, result_shape(window, image, image[1])) &&
         helpers::onednn::has_no_empty_window(window);
}

void run_onednn(const Operands& on, const Call& call) {
  const View& output = on.outputs[0];
  const Axes order = helpers::image_order(output.rank(), helpers::is_channels_last(output));
  const DenseInput image(on.device, on.inputs[0], DType::Float32, order);
  bool is_done = false;
  write_dense(on.device, output, DType::Float32, order, [&](const View& dense) {
    is_done = helpers::onednn::pool({pool_kind(call), pool_window(call), image, dense});
  });
  if (!is_done) run_im2col(on, call);
}
#endif

std::unique_ptr<Kernel> prepare_max_gradient(const NodeView& node, PlanContext& context) {
  const Axes order = channels_last(node.call.input(0).rank());
  const Values& inputs = context.inputs();
  const Address image = context.bind(context.in_order(inputs[0].dense(), order));
  const Address upstream = context.bind(context.in_order(inputs[1].dense(), order));
  const NDArray gradient = context.make_output(0, order);
  const ConvGeometry geometry(pool_window(node.call), layout_of(gradient), inputs[1].shape());
  return make_kernel("pool gradient", [geometry, image, upstream, to = context.bind(gradient)](const RunContext& run) {
    max_pool_gradient_nhwc(geometry, run.at<float>(image), run.at<float>(upstream), run.at<float>(to));
  });
}

}  // namespace

void add_pool_kernels(KernelTable& table) {
  for (const ops::Handle op : {ops::max_pool, ops::average_pool}) {
    table.add({op, prepare_nhwc, fits_nhwc_kernels, is_best_in_nhwc});
#if NDGRAPH_ONEDNN
    table.add({op,
               [](const NodeView& node, PlanContext& context) {
                 return strided_kernel("oneDNN pool", node, context, run_onednn);
               },
               fits_onednn});
#endif
    table.add({op, [](const NodeView& node, PlanContext& context) {
                 return strided_kernel("im2col", node, context, run_im2col);
               }});
  }
  table.add({ops::max_pool_gradient, prepare_max_gradient, fits_nhwc_kernels});
}

}  // namespace ndg::core::cpu_backend

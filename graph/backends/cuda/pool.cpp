// Pooling and the gradient of max pooling on CUDA.
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cuda_backend {
namespace {

std::unique_ptr<Kernel> prepare_pool(const NodeView& node, PlanContext& context) {
  const NDArray& x = context.stored_inputs().front().dense();
  const bool is_nhwc = helpers::is_channels_last(layout_of(x));
  const Axes order = helpers::image_order(x.rank(), is_nhwc);
  const bool may_be_part = is_nhwc && x.dtype() == context.output_dtype(0);
  const BoundView image = context.bind_view(x);
  const BoundView result = context.bind_view(may_be_part ? context.make_part(0, order, Gaps::BetweenRows)
                                                         : context.make_output(0, order, x.dtype()));
  return make_kernel("pool", [=, kind = pool_kind(node.call), window = pool_window(node.call),
                              device = context.device()](const RunContext& run) {
    helpers::cuda::pool(device, kind, window, run.view(image), run.view(result));
  });
}

bool supports_max_gradient(const NodeView& node) {
  const Call& call = node.call;
  return fits_gradient_kernels(node) && product(window_attribute(call, "window")) <= helpers::cuda::kMaxWindowTaps &&
         max(product(call.input(0).shape), product(call.input(1).shape)) <= helpers::cuda::kMaxElements;
}

std::unique_ptr<Kernel> prepare_max_gradient(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  const DType dtype = inputs[0].dtype();
  const bool is_nhwc = helpers::is_channels_last(layout_of(inputs[0]));
  const Axes order = helpers::image_order(inputs[0].dense().rank(), is_nhwc);
  const BoundView image = context.bind_view(context.in_order(inputs[0].dense(), order));
  const BoundView upstream = context.bind_view(context.converted(inputs[1].dense(), dtype, order));
  const BoundView gradient = context.bind_view(context.make_output(0, order, dtype));
  return make_kernel(
      "pool gradient", [=, window = pool_window(node.call), device = context.device()](const RunContext& run) {
        helpers::cuda::max_pool_gradient(device, {helpers::PoolKind::Max, window, run.view(image), run.view(upstream)},
                                         is_nhwc, run.view(gradient));
      });
}

}  // namespace

void add_pool_kernels(KernelTable& table) {
  for (const ops::Handle op : {ops::max_pool, ops::average_pool}) table.add({op, prepare_pool});
  table.add({ops::max_pool_gradient, prepare_max_gradient, supports_max_gradient});
}

}  // namespace ndg::core::cuda_backend

#include "graph/backends/cuda/cuda_backend.h"
#include "helpers/cuda/indexing/indexing.h"
#include "helpers/indexing.h"

namespace ndg::core::cuda_backend {
namespace {

using namespace helpers::cuda;

// A thread reads every pair of taps, so beyond this two passes cost less.
constexpr int64_t kMaxTaps = 16;

bool supports(const NodeView& node) {
  const Call& call = node.call;
  const auto suits = [&](size_t indices) {
    return call.input(indices).dtype == DType::Int64 && call.input(indices + 1).dtype == node.dtype() &&
           product(call.input(indices).shape) > 0;
  };
  return !is_half(node.dtype()) && product(call.input(0).shape) > 0 && suits(1) && suits(3) &&
         call.input(1).size(1) * call.input(3).size(1) <= kMaxTaps;
}

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const auto bind_dense = [&](size_t input) { return context.bind(context.in_order(inputs[input].dense())); };
  const Shape shape = inputs[0].shape();
  const int64_t axis = node.call.integer("axis");
  const Address source = bind_dense(0);
  const auto taps_along = [&](size_t first_input, int64_t length) {
    return [indices = bind_dense(first_input), weights = bind_dense(first_input + 1), length,
            sizes = inputs[first_input].shape()](const RunContext& run) {
      return Taps{run.at<int64_t>(indices), run.at(weights), length, sizes[0], sizes[1]};
    };
  };
  return make_kernel("interpolation", [source, slow = taps_along(1, shape[axis]), fast = taps_along(3, shape[axis + 1]),
                                       result = context.bind(context.make_output(0)), dtype = node.dtype(),
                                       outer = helpers::split_at_axis(shape, axis).outer,
                                       inner = helpers::split_at_axis(shape, axis + 1).inner,
                                       device = context.device()](const RunContext& run) {
    interpolate(device, {dtype, run.at(source), outer, {slow(run), fast(run)}, inner, run.at(result)});
  });
}

}  // namespace

void add_interpolation_kernels(KernelTable& table) { table.add({ops::fused_interpolation, prepare, supports}); }

}  // namespace ndg::core::cuda_backend

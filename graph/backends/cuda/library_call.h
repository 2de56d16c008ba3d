#pragma once

#include "graph/backends/cuda/limits.h"

namespace ndg::core::cuda_backend {

// Makes the kernel of a fused op that calls cuBLASLt or cuDNN. run(x, weights, result, options) sees the result with
// this shape, in `order`, and perhaps with gaps between its rows.
template <typename Run>
std::unique_ptr<Kernel> library_kernel(std::string_view name, const NodeView& node, PlanContext& context,
                                       const NDArray& x, const NDArray& weights, const Shape& shape, const Axes& order,
                                       const Run& run) {
  const BoundEpilogue bound(context, node.call.integers("order"), library_activation(node));
  const BoundView result = bound.result_as(shape, order);
  return make_kernel(name,
                     [run, left = context.bind_view(x), right = context.bind_view(weights), result,
                      epilogue = bound.at_run_time(), plain = library_options(node.options)](const RunContext& at) {
                       helpers::cuda::LibraryOptions options = plain;
                       options.epilogue = epilogue(at);
                       run(at.view(left), at.view(right), at.view(result), options);
                     });
}

bool gemm_takes_epilogue(const NodeView& node, const Dim& columns);

// Plans a fused op as the GEMM of [rows, depth] and [depth, columns], with any epilogue. The result has this shape when
// it is seen as a matrix. A gate needs rows that are pixels, and a window is as SteppedGemm has it.
std::unique_ptr<Kernel> gemm_kernel(std::string_view name, const NodeView& node, PlanContext& context, const NDArray& a,
                                    const NDArray& b, const Shape& shape,
                                    const std::optional<helpers::Window>& window = {});

}  // namespace ndg::core::cuda_backend

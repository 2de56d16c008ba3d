// Matmul on CUDA, by cuBLASLt. The operands of a fused one are all converted to the dtype in which its result is kept.
#include "helpers/cuda/gemm/gemm.h"
#include "graph/backends/common/strided.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/library_call.h"
#include "helpers/gemm.h"

namespace ndg::core::cuda_backend {
namespace {

// cuBLASLt has epilogues only for a single matrix of weights.
bool supports_fused(const NodeView& node) {
  if (!is_single_or_half(node.dtype()) || !node.has_only(node.dtype())) return false;
  if (node.call.input_count() <= fused::Bias && fused::activation_of(node.call).is_none()) return true;
  const Type& weights = node.call.input(fused::Weights);
  return product(slice(weights.shape, 0, weights.rank() - 2)) == 1 && libraries_take_epilogue(node);
}

std::unique_ptr<Kernel> prepare_fused(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  const DType dtype = context.output_dtype(0);
  const NDArray a = context.converted(inputs[fused::X].dense(), dtype);
  const NDArray& b = inputs[fused::Weights].dense();
  const Shape matrix = {b.shape()[b.rank() - 2], b.shape().back()};
  if (b.count() != element_count(matrix))
    return gemm_kernel("batched gemm", node, context, a, context.converted(b, dtype), context.output_shape(0));
  const NDArray rows = as_rows(context, a);
  const NDArray weights = b.view(matrix, {b.strides()[b.rank() - 2], b.strides().back()});
  return gemm_kernel("gemm", node, context, rows, context.converted(weights, dtype), {rows.shape()[0], matrix[1]});
}

// cuBLAS has no general integer GEMM.
void run_plain(const Operands& on, const Call& /*call*/) {
  if (!is_floating(on.outputs[0].dtype))
    return helpers::matmul_by_loop(on.device, on.inputs[0], on.inputs[1], on.outputs[0]);
  helpers::cuda::matmul(on.device, on.inputs[0], on.inputs[1], on.outputs[0], {});
}

}  // namespace

std::unique_ptr<Kernel> gemm_kernel(std::string_view name, const NodeView& node, PlanContext& context, const NDArray& a,
                                    const NDArray& b, const Shape& shape) {
  return library_kernel(name, node, context, a, b, shape, all_axes(std::ssize(shape)),
                        std::bind_front(helpers::cuda::matmul, context.device()));
}

void add_gemm_kernels(KernelTable& table) {
  table.add({ops::fused_matmul, prepare_fused, supports_fused});
  table.add({ops::matrix_product, [](const NodeView& node, PlanContext& context) {
               return strided_kernel("gemm", node, context, run_plain);
             }});
}

}  // namespace ndg::core::cuda_backend

// Matmul on the CPU. Our SGEMM takes all fused ones, since it applies epilogues and packs a weight once for all shapes.
// oneDNN generates code for each shape, which pays for a large plain matmul of operands that are not packed.
#include "helpers/cpu/gemm/gemm.h"
#include "graph/backends/common/fused_operands.h"
#include "graph/backends/common/strided.h"
#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cpu/operands.h"
#include "helpers/cpu/gemm/sgemm.h"
#include "helpers/cpu/onednn/float32.h"
#include "helpers/gemm.h"

namespace ndg::core::cpu_backend {
namespace {

using namespace helpers::cpu;

Matrix matrix_of(const NDArray& array) {
  return {nullptr, array.strides()[array.rank() - 2], array.shape().back() > 1 ? array.strides().back() : 1};
}

bool has_constant_matrix(const NodeView& /*node*/, const PlanContext& context) {
  const NDArray& weights = context.stored_inputs()[fused::Weights].dense();
  return context.is_constant(weights) && single_matrix(weights);
}

#if NDGRAPH_ONEDNN
std::unique_ptr<Kernel> prepare_bfloat16(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const BoundEpilogue bound(node, context);
  const NDArray weights = single_matrix(inputs[fused::Weights].dense()).value();
  const NDArray a = context.converted(as_rows(context, inputs[fused::X].dense()), DType::BFloat16, Axes());
  return calling_out(
      make_kernel("bfloat16 gemm", [packed = context.constants().packed<Bfloat16Gemm>(weights, "bfloat16 matrix"),
                                    x = context.bind(a), rows = a.shape()[0], columns = weights.shape().back(),
                                    result = bound.result(), epilogue = bound.at_run_time()](const RunContext& run) {
        packed->multiply(run.at(x), rows, run.at(result));
        apply_epilogue(run.at<float>(result), rows, columns, epilogue(run));
      }));
}
#endif

std::unique_ptr<Kernel> prepare_packed(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const BoundEpilogue bound(node, context);
  const NDArray a = as_rows(context, inputs[fused::X].dense());
  const BoundPanels panels(context, single_matrix(inputs[fused::Weights].dense()).value());
  const PackedWeights* packed = panels.constant();
  const Sgemm layout{a.shape()[0], packed->columns(), packed->depth(), matrix_of(a), {}, packed, nullptr, {}};
  const Address x = context.bind(a);
  if (layout.depth <= kMaxChunkDepth) bound.overwrite_residual(context);
  return make_kernel(
      packed->small() != nullptr ? "small weights gemm" : "packed gemm",
      [panels, layout, x, result = bound.result(), epilogue = bound.at_run_time()](const RunContext& run) {
        Sgemm problem = layout;
        problem.a.data = run.at<float>(x);
        problem.result = run.at<float>(result);
        problem.epilogue = epilogue(run);
        sgemm(problem);
      });
}

std::unique_ptr<Kernel> prepare_batched(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.inputs();
  const BoundEpilogue bound(node, context);
  const std::optional<NDArray> shared = single_matrix(inputs[fused::Weights].dense());
  const NDArray a = shared ? as_rows(context, inputs[fused::X].dense()) : inputs[fused::X].dense();
  const NDArray b = shared.value_or(inputs[fused::Weights].dense());
  const Sgemm layout{
      a.shape()[a.rank() - 2], b.shape().back(), a.shape().back(), matrix_of(a), matrix_of(b), nullptr, nullptr, {}};
  return make_kernel("batched gemm",
                     [layout, batch = MatrixPairs(a, b), left = context.bind(a), right = context.bind(b),
                      result = bound.result(), epilogue = bound.at_run_time()](const RunContext& run) {
                       Sgemm first = layout;
                       first.a.data = run.at<float>(left);
                       first.b.data = run.at<float>(right);
                       first.result = run.at<float>(result);
                       first.epilogue = epilogue(run);
                       sgemm_batch(first, batch.count(), batch);
                     });
}

template <void (*Gemm)(const helpers::Gemm&)>
void matmul(const Operands& on, const Call& /*call*/) {
  helpers::matmul(on.device, on.inputs[0], on.inputs[1], on.outputs[0], compute_type(on.outputs[0].dtype), Gemm);
}

#if NDGRAPH_ONEDNN
// A call to oneDNN costs about 12 microseconds. Our micro-kernel's cost is that of whole tiles, however few of their
// rows and columns are wanted, and packing the left matrix costs about as much as two more tiles in each row.
bool outweighs_a_call(const NodeView& node, const PlanContext& context) {
  constexpr double kMinMultiplies = 1 << 22;
  Shape tiles = context.output_shape(0);
  tiles[tiles.size() - 2] = std::max<int64_t>(tiles[tiles.size() - 2], 12);
  tiles.back() = std::max<int64_t>(tiles.back(), 96);
  auto multiplies = static_cast<double>(node.call.input(0).size(-1).value());
  for (const int64_t size : tiles) multiplies *= static_cast<double>(size);
  return multiplies > kMinMultiplies;
}
#endif

}  // namespace

void add_gemm_kernels(KernelTable& table) {
#if NDGRAPH_ONEDNN
  table.add({ops::fused_matmul, prepare_bfloat16,
             [](const NodeView& node) { return uses_bfloat16(node.options) && is_float32(node); },
             has_constant_matrix});
#endif
  table.add({ops::fused_matmul, prepare_packed, is_float32, has_constant_matrix});
  table.add({ops::fused_matmul, prepare_batched, is_float32});

#if NDGRAPH_ONEDNN
  table.add({ops::matrix_product,
             [](const NodeView& node, PlanContext& context) {
               return strided_kernel("oneDNN gemm", node, context, matmul<helpers::onednn::gemm>);
             },
             [](const NodeView& node) { return compute_type(node.call.common_dtype()) == DType::Float32; },
             outweighs_a_call});
#endif
  table.add({ops::matrix_product, [](const NodeView& node, PlanContext& context) {
               return strided_kernel("gemm", node, context, matmul<gemm>);
             }});
}

}  // namespace ndg::core::cpu_backend

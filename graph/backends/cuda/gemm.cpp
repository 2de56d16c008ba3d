// Floating matmuls on CUDA. The operands of a fused one are all converted to the dtype in which its result is kept.
#include "helpers/cuda/gemm/gemm.h"
#include "graph/backends/common/strided.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/library_call.h"
#include "graph/backends/cuda/stepped_gemm.h"
#include "helpers/gemm.h"
#include "ops/core/activations.h"
#include "ops/core/fused/scaled_matmul.h"

namespace ndg::core::cuda_backend {
namespace {

using enum GemmStep::Kind;

// Only a single matrix of weights has an epilogue.
bool supports_fused(const NodeView& node) {
  const Call& call = node.call;
  if (!is_single_or_half(node.dtype()) || !node.has_only(node.dtype())) return false;
  if (call.input_count() <= fused::Bias && fused::activation_of(call).is_none()) return true;
  const Type& weights = call.input(fused::Weights);
  return product(slice(weights.shape, 0, weights.rank() - 2)) == 1 && gemm_takes_epilogue(node, weights.size(-1));
}

// A layer that mixes tokens transposes its product back, and adds it to an array that is stored the usual way.
bool lies_across_residual(const NodeView& node, const Values& inputs) {
  if (!node.call.has_input(fused::Residual) || inputs[fused::X].dense().rank() != 3) return false;
  const View residual = layout_of(inputs[fused::Residual]);
  return node.call.integers("order") == Axes{0, 2, 1} && residual.is_c_contiguous() &&
         !has_dense_order(residual, {0, 2, 1}) && residual.shape[0] == inputs[fused::X].shape()[0];
}

// Multiplying the transposes gives the residual's layout, so that neither it nor later layers need copies.
std::unique_ptr<Kernel> prepare_transposed(const NodeView& node, PlanContext& context, const NDArray& a,
                                           const NDArray& weights) {
  const Values& inputs = context.stored_inputs();
  const NDArray totals = context.temporary(a.dtype(), context.output_shape(0), {});
  helpers::cuda::prepare_matmul(context.device(), a.dtype());
  context.add_step([&] {
    return make_kernel("transposed gemm",
                       [left = context.bind_view(weights.permute({1, 0})),
                        right = context.bind_view(a.permute({0, 2, 1})), to = context.bind_view(totals),
                        device = context.device(), options = library_options(node.options)](const RunContext& run) {
                         helpers::cuda::matmul(device, run.view(left), run.view(right), run.view(to), options);
                       });
  });
  Values terms = {totals};
  if (node.call.has_input(fused::Bias)) {
    const NDArray& bias = inputs[fused::Bias].dense();
    terms.emplace_back(bias.view({bias.count(), 1}, {bias.strides()[0], 0}));
  }
  terms.push_back(inputs[fused::Residual]);
  Formula formula;
  const auto term = [&](size_t i) { return cast(formula.input(i, terms[i].dtype()), DType::Float32); };
  Expr sum = term(0);
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + term(i);
  context.add_loop("loop", formula.finish({activated(fused::activation_of(node.call), sum)}), totals.shape(), terms,
                   {context.make_output(0)});
  return nullptr;
}

std::unique_ptr<Kernel> prepare_fused(const NodeView& node, PlanContext& context) {
  const Values& inputs = context.stored_inputs();
  const DType dtype = context.output_dtype(0);
  const NDArray a = context.converted(inputs[fused::X].dense(), dtype);
  const NDArray& b = inputs[fused::Weights].dense();
  const Shape matrix = {b.shape()[b.rank() - 2], b.shape().back()};
  if (b.count() != element_count(matrix)) {
    helpers::cuda::prepare_matmul(context.device(), dtype);
    return library_kernel("batched gemm", node, context, a, context.converted(b, dtype), context.output_shape(0),
                          all_axes(std::ssize(context.output_shape(0))),
                          std::bind_front(helpers::cuda::matmul, context.device()));
  }
  const NDArray weights = b.view(matrix, {b.strides()[b.rank() - 2], b.strides().back()});
  if (lies_across_residual(node, inputs))
    return prepare_transposed(node, context, a, context.converted(weights, dtype, Axes{1, 0}));
  const NDArray rows = as_rows(context, a);
  return gemm_kernel("gemm", node, context, rows, weights, {rows.shape()[0], matrix[1]});
}

bool supports_scaled(const NodeView& node) {
  const Call& call = node.call;
  const Dim columns = call.sizes("shape").back();
  return node.has_only(scaled_matmul::kCodes, scaled_matmul::RowScales) && columns.is_fixed() &&
         fits_hopper_gemm(node.options.device, scaled_matmul::kCodes, columns.value());
}

std::unique_ptr<Kernel> prepare_scaled(const NodeView& node, PlanContext& context) {
  Values inputs = context.stored_inputs();
  inputs.resize(scaled_matmul::ResultFactors + 1);
  const auto vector = [&](scaled_matmul::Input input) -> Value {
    if (!inputs[input].is_present()) return {};
    const NDArray dense = context.converted(inputs[input].dense(), DType::Float32, Axes());
    return dense.view({dense.count()}, {1});
  };
  SteppedGemm gemm{as_rows(context, inputs[scaled_matmul::X].dense()), inputs[scaled_matmul::Weights].dense(),
                   as_rows(context, context.make_output(0))};
  gemm.add_if_present(MultiplyRows, vector(scaled_matmul::RowScales));
  gemm.add_if_present(MultiplyColumns, vector(scaled_matmul::ColumnScales));
  gemm.add_if_present(AddColumns, vector(scaled_matmul::Bias));
  if (const Value& residual = inputs[scaled_matmul::Residual]; residual.is_present())
    gemm.add_if_present(AddResidual, as_rows(context, residual.dense()));
  gemm.add({node.call.flag("is_gated") ? Gate : Activate, fused::activation_of(node.call)});
  gemm.add_if_present(MultiplyRows, vector(scaled_matmul::ResultFactors));
  plan_gemm("float8 gemm", context, std::move(gemm));
  return nullptr;
}

// cuBLAS has no general integer GEMM.
void run_plain(const Operands& on, const Call& /*call*/) {
  if (!is_floating(on.outputs[0].dtype))
    return helpers::matmul_by_loop(on.device, on.inputs[0], on.inputs[1], on.outputs[0]);
  helpers::cuda::matmul(on.device, on.inputs[0], on.inputs[1], on.outputs[0], {});
}

}  // namespace

// A scale and a shift are better folded into the weights and the bias. Without our kernel, an activation is better left
// to a loop that can also take over its neighbours.
bool gemm_takes_epilogue(const NodeView& node, const Dim& columns) {
  if (node.call.has_input(fused::Scale) || node.call.has_input(fused::Shift)) return false;
  return libraries_take_epilogue(node) ||
         (columns.is_fixed() && !gives_probabilities(node) &&
          fits_hopper_gemm(node.options.device, storage_type(node.options, node.dtype()), columns.value()));
}

std::unique_ptr<Kernel> gemm_kernel(std::string_view name, const NodeView& node, PlanContext& context, const NDArray& a,
                                    const NDArray& b, const Shape& shape,
                                    const std::optional<helpers::Window>& window) {
  Values inputs = context.stored_inputs();
  inputs.resize(fused::kGate + 1);
  const Axes order = node.call.integers("order");
  const auto as_matrix = [&](const NDArray& array) {
    const NDArray laid_out = array.permute(order);
    return laid_out.view(shape, reshaped_strides(laid_out.shape(), laid_out.strides(), shape).value());
  };
  const auto operand = [&](fused::Input input) -> Value {
    if (!inputs[input].is_present()) return {};
    const NDArray& given = inputs[input].dense();
    return input == fused::Residual ? as_matrix(context.converted(given, a.dtype(), order))
                                    : context.converted(given, a.dtype());
  };
  SteppedGemm gemm{a, b, as_matrix(context.make_part(0, order, Gaps::BetweenRows))};
  gemm.window = window;
  if (const Value& gate = inputs[fused::kGate]; gate.is_present()) {
    const Strides strides = gate.dense().strides();
    gemm.gate = gate.dense().view({gate.shape()[0], gate.shape()[1]}, {strides[0], strides[1]});
  }
  gemm.add_if_present(AddColumns, operand(fused::Bias));
  gemm.add_if_present(AddResidual, operand(fused::Residual));
  gemm.add({Activate, fused::activation_of(node.call)});
  plan_gemm(name, context, std::move(gemm));
  return nullptr;
}

void add_gemm_kernels(KernelTable& table) {
  table.add({ops::fused_matmul, prepare_fused, supports_fused});
  table.add({ops::fused_scaled_matmul, prepare_scaled, supports_scaled});
  table.add({ops::matrix_product, [](const NodeView& node, PlanContext& context) {
               helpers::cuda::prepare_matmul(context.device(), node.dtype());
               return strided_kernel("gemm", node, context, run_plain);
             }});
}

}  // namespace ndg::core::cuda_backend

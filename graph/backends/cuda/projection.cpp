// fused_projection on CUDA. A few rows take one kernel of ours. Many go to a GEMM, after a loop for their norm.
#include "ops/core/fused/projection.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "graph/backends/cuda/projection_weights.h"
#include "graph/backends/cuda/stepped_gemm.h"
#include "helpers/cuda/gemm/projection.h"

namespace ndg::core::cuda_backend {
namespace {

using enum projection::Input;
using helpers::Activation;

bool supports(const NodeView& node) {
  const Call& call = node.call;
  const Activation activation = fused::activation_of(call);
  if (!is_single_or_half(node.dtype()) ||
      (call.has_input(Residual) && (call.flag("is_gated") || !activation.is_none())))
    return false;
  Dim columns = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (!call.has_input(i) || i == Gain) continue;
    if (call.input(i).dtype != node.dtype() || product(call.input(i).shape) == 0) return false;
    if (i >= Weights) columns = columns + call.input(i).size(1);
  }
  return helpers::cuda::supports_projection(call.input(Weights).size(0).value(), columns.value(), activation);
}

class ProjectionPlanner {
 public:
  ProjectionPlanner(const NodeView& node, PlanContext& context)
      : node_(node),
        context_(context),
        inputs_(context.stored_inputs()),
        dtype_(context.output_dtype(0)),
        activation_(fused::activation_of(node.call)),
        is_gated_(node.call.flag("is_gated")),
        rows_(as_rows(context, context.converted(inputs_[X].dense(), dtype_))),
        gain_(dense_input(Gain, DType::Float32)),
        bias_(dense_input(Bias, dtype_)),
        residual_(dense_input(Residual, dtype_)),
        weights_(projection_weights(context, Values(inputs_.begin() + Weights, inputs_.end()), dtype_)) {}

  std::unique_ptr<Kernel> prepare() {
    return rows_.shape()[0] <= max_projected_rows(dtype_, weights_.format) ? for_few_rows() : for_many_rows();
  }

 private:
  Value dense_input(size_t input, DType dtype) const {
    return inputs_[input].is_present() ? context_.converted(inputs_[input].dense(), dtype, Axes()) : Value();
  }

  void norm_by_loop() {
    const OpDecl& op = declaration_of(ops::rms_norm);
    const Call call(op, {type_of(rows_), type_of(gain_.dense())},
                    Attributes(op.attribute_specs, {{"epsilon", node_.call.get("epsilon")}}));
    const NDArray normed = context_.temporary(dtype_, rows_.shape(), {});
    context_.add_loop("loop", trace_expression(call).program, rows_.shape(), {rows_, gain_}, {normed});
    rows_ = normed;
    gain_ = {};
  }

  helpers::cuda::Projection layout() const {
    return {.x = layout_of(rows_),
            .format = weights_.format,
            .is_normed = gain_.is_present(),
            .epsilon = static_cast<float>(node_.call.number("epsilon")),
            .activation = activation_,
            .is_gated = is_gated_,
            .has_constant_weights =
                context_.is_constant(weights_.array) && (!gain_.is_present() || context_.is_constant(gain_.dense()))};
  }

  std::unique_ptr<Kernel> for_few_rows() {
    const Device device = context_.device();
    if (gain_.is_present() && weights_.format.depth > helpers::cuda::kMaxNormedDepth) norm_by_loop();
    precompile(device, layout());
    const std::array operands = {context_.bind(weights_.array), context_.bind(context_.make_output(0)),
                                 context_.bind(gain_), context_.bind(bias_), context_.bind(residual_)};
    return make_kernel(
        weights_.format.has_codes() ? "projection of codes" : "projection",
        [device, layout = layout(), x = context_.bind(rows_), operands, owner = weights_.owner](const RunContext& run) {
          helpers::cuda::Projection problem = layout;
          problem.x.data = run.at(x);
          const auto& [weights, result, gain, bias, residual] = operands;
          project(device, problem, {run.at(weights), run.at(result), run.at(gain), run.at(bias), run.at(residual)});
        });
  }

  // Returns the weights as [depth, columns] of the rows' dtype. Smaller ones are widened for this product alone.
  NDArray wide_weights() {
    const helpers::cuda::TileFormat& format = weights_.format;
    if (!format.has_codes() && format.dtype == dtype_) return weights_.array.permute({1, 0});
    const NDArray wide = context_.temporary(dtype_, {format.columns, format.depth}, {});
    if (format.has_codes()) {
      context_.add_step([&] {
        return make_kernel("widen codes", [device = context_.device(), format, from = context_.bind(weights_.array),
                                           to = context_.bind_view(wide)](const RunContext& run) {
          widen_codes(device, format, run.at(from), run.view(to));
        });
      });
    } else {
      context_.add_copy(weights_.array, wide);
    }
    return wide.permute({1, 0});
  }

  std::unique_ptr<Kernel> for_many_rows() {
    if (gain_.is_present()) norm_by_loop();
    SteppedGemm gemm{rows_, wide_weights(), as_rows(context_, context_.make_output(0))};
    gemm.owners = {weights_.owner};
    gemm.add_if_present(GemmStep::Kind::AddColumns, bias_);
    if (residual_.is_present()) gemm.add_if_present(GemmStep::Kind::AddResidual, as_rows(context_, residual_.dense()));
    gemm.add({is_gated_ ? GemmStep::Kind::Gate : GemmStep::Kind::Activate, activation_});
    plan_gemm("gemm", context_, std::move(gemm));
    return nullptr;
  }

  const NodeView& node_;
  PlanContext& context_;
  const Values& inputs_;
  DType dtype_;
  Activation activation_;
  bool is_gated_;
  NDArray rows_;
  Value gain_;
  Value bias_;
  Value residual_;
  ProjectionWeights weights_;
};

std::unique_ptr<Kernel> prepare(const NodeView& node, PlanContext& context) {
  return ProjectionPlanner(node, context).prepare();
}

}  // namespace

void add_projection_kernels(KernelTable& table) { table.add({ops::fused_projection, prepare, supports}); }

}  // namespace ndg::core::cuda_backend

// fused_projection on CUDA. A few rows take one kernel of ours. Many go to cuBLASLt, between loops.
#include "ops/core/fused/projection.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "graph/backends/cuda/projection_weights.h"
#include "helpers/cuda/gemm/gemm.h"
#include "helpers/cuda/gemm/projection.h"
#include "ops/core/gelu.h"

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

Expr activated(const Activation& activation, const Expr& x) {
  switch (activation.kind) {
    case Activation::Kind::Swish: return gated(x, x);
    case Activation::Kind::GeluErf: return gelu_by_erf(x);
    case Activation::Kind::GeluTanh: return gelu_by_tanh(x, kGeluCubic);
    default: return activation.is_relu() ? max(x, 0) : x;
  }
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

  std::unique_ptr<Kernel> gemm(const NDArray& weights, const NDArray& totals) {
    return make_kernel(
        "gemm", [device = context_.device(), x = context_.bind_view(rows_), right = context_.bind_view(weights),
                 to = context_.bind_view(totals), bias = context_.bind(bias_), residual = context_.bind(residual_),
                 plain = library_options(node_.options), owner = weights_.owner](const RunContext& run) {
          helpers::cuda::LibraryOptions options = plain;
          options.epilogue = {.bias = run.at(bias), .residual = run.at(residual)};
          helpers::cuda::matmul(device, run.view(x), run.view(right), run.view(to), options);
        });
  }

  std::unique_ptr<Kernel> for_many_rows() {
    if (gain_.is_present()) norm_by_loop();
    const NDArray weights = wide_weights();
    const int64_t columns = weights_.format.columns;
    const Shape shape = {rows_.shape()[0], is_gated_ ? columns / 2 : columns};
    const NDArray result = context_.make_output(0).view(shape, c_strides(shape));
    if (!is_gated_ && activation_.is_none()) return gemm(weights, result);

    const NDArray totals = context_.temporary(dtype_, {shape[0], columns}, {});
    context_.add_step([&] { return gemm(weights, totals); });
    Formula formula;
    Values halves;
    const auto half = [&](int64_t index) {
      halves.emplace_back(totals.view(shape, totals.strides(), index * shape[1]));
      return cast(formula.input(index, dtype_), DType::Float32);
    };
    const Expr first = activated(activation_, half(0));
    const Program program = formula.finish({cast(is_gated_ ? first * half(1) : first, node_.dtype())});
    context_.add_loop("loop", program, shape, halves, {result});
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

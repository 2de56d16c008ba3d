// Matmuls and convolutions of 8-bit codes on the CPU, and the dynamic quantisation that may come before them.
#include "helpers/cpu/integer/integer.h"
#include "graph/backends/common/fused_operands.h"
#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cpu/operands.h"
#include "helpers/cpu/conv/conv.h"
#include "ops/core/fused/integer.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cpu_backend {
namespace {

using namespace helpers::cpu;
using helpers::IntegerStep;
using helpers::IntegerSteps;
using enum fused_integer::Input;

// A constant is laid out once, and not on each run.
NDArray dense_in(PlanContext& context, const NDArray& array, const Axes& order = {}) {
  return context.converted(array, array.dtype(), order);
}

// Makes the result, and binds it with all the operands but the two factors.
class BoundProduct {
 public:
  BoundProduct(const NodeView& node, PlanContext& context, const Axes& order)
      : steps_(fused_integer::steps_of(node.call)),
        input_dtype_(node.call.input(X).dtype),
        weights_dtype_(node.call.input(Weights).dtype),
        columns_(context.output_shape(0)[order.back()]) {
    Values inputs = context.inputs();
    inputs.resize(std::max<size_t>(inputs.size(), FirstOperand));
    const auto bind_vector = [&](const Value& given) {
      return context.bind(given.is_present() ? dense_in(context, given.dense().broadcast_to({columns_})) : Value());
    };
    input_zero_point_ = context.bind(inputs[XZeroPoint]);
    weights_zero_points_ = bind_vector(inputs[WeightsZeroPoint]);
    bias_ = bind_vector(inputs[Bias]);
    for (const IntegerStep& step : steps_) {
      if (!step.has_operand()) continue;
      const bool is_residual = step.kind == IntegerStep::Kind::AddResidual;
      const NDArray operand =
          dense_in(context, inputs[FirstOperand + operands_.size()].dense(), is_residual ? order : Axes());
      operands_.push_back(context.bind(operand));
      if (is_residual) residual_ = operand;
    }
    output_ = context.make_output(0, order);
    result_ = context.bind(output_);
  }

  // Call this once the factors are bound too. It returns a function that calls use(problem) when the kernel runs.
  auto finish(PlanContext& context, const ConvGeometry& geometry, Address input) && {
    context.allow_overwriting(std::exchange(residual_, {}), std::exchange(output_, {}).dense());
    return [bound = std::move(*this), geometry, input](const RunContext& run, const auto& use) {
      IntegerSteps steps = bound.steps_;
      for (const Address* next = bound.operands_.data(); IntegerStep& step : steps)
        step.operand = step.has_operand() ? run.at(*next++) : nullptr;
      const auto* zero_point = run.at<uint8_t>(bound.input_zero_point_);
      use(IntegerConv{
          geometry,
          run.at<uint8_t>(input),
          bound.input_dtype_,
          zero_point != nullptr ? value_of(*zero_point, bound.input_dtype_) : 0,
          bound.weights_dtype_,
          run.at<uint8_t>(bound.weights_zero_points_),
          {run.at<int32_t>(bound.bias_), {steps.data(), steps.size()}, run.at(bound.result_), bound.columns_}});
    };
  }

 private:
  IntegerSteps steps_;
  DType input_dtype_;
  DType weights_dtype_;
  int64_t columns_;
  Address input_zero_point_{};
  Address weights_zero_points_{};
  Address bias_{};
  SmallVector<Address, 8> operands_;
  Address result_{};
  Value residual_;
  Value output_;
};

// The weights are [groups, depth..., columns]. Constant ones are packed once, and others on each run.
std::unique_ptr<Kernel> with_packed(std::string_view name, PlanContext& context, BoundProduct bound,
                                    const ConvGeometry& geometry, const NDArray& input, const NDArray& weights) {
  const auto packed =
      context.is_constant(weights) ? context.constants().packed<PackedCodes>(weights, "codes") : nullptr;
  const BoundView given = packed ? BoundView{} : context.bind_view(weights);
  const Address x = context.bind(input);
  return make_kernel(
      name, [packed, given, with_problem = std::move(bound).finish(context, geometry, x)](const RunContext& run) {
        with_problem(run, [&](const IntegerConv& problem) {
          packed ? convolve_codes(problem, *packed) : convolve_codes(problem, PackedCodes(run.view(given)));
        });
      });
}

NDArray with_adjacent_depth(PlanContext& context, const NDArray& a) {
  return a.shape().back() == 1 || a.strides().back() == 1 ? a : context.in_order(a);
}

// Sees the last two axes of `a` as an image of one line, whose pixels are the rows.
ConvGeometry geometry_of_rows(const NDArray& a, int64_t columns) {
  const int64_t rows = a.shape()[a.rank() - 2];
  const View line{nullptr, a.dtype(), {1, a.shape().back(), rows}, {0, 1, a.strides()[a.rank() - 2]}};
  return {{{1}, {1}, {1}, {0}, {0}}, line, {1, columns, rows}};
}

std::unique_ptr<Kernel> prepare_matmul(const NodeView& node, PlanContext& context) {
  BoundProduct bound(node, context, all_axes(std::ssize(context.output_shape(0))));
  const NDArray& x = context.inputs()[X].dense();
  NDArray b = context.inputs()[Weights].dense();
  if (node.call.flag("transpose_b")) b = b.permute(last_two_swapped(b.rank()));
  if (const std::optional<NDArray> shared = single_matrix(b)) {
    const NDArray a = with_adjacent_depth(context, as_rows(context, x));
    return with_packed("integer gemm", context, std::move(bound), geometry_of_rows(a, b.shape().back()), a, *shared);
  }
  const NDArray a = with_adjacent_depth(context, x);
  const View matrix{
      nullptr, b.dtype(), {1, a.shape().back(), b.shape().back()}, {0, b.strides()[b.rank() - 2], b.strides().back()}};
  const Address left = context.bind(a);
  const Address right = context.bind(b);
  return make_kernel(
      "batched integer gemm", [batch = MatrixPairs(a, b), matrix, right,
                               with_problem = std::move(bound).finish(context, geometry_of_rows(a, b.shape().back()),
                                                                      left)](const RunContext& run) {
        with_problem(run, [&](const IntegerConv& first) {
          for_each_matrix(batch.count(), first.geometry.pixels() * matrix.count(), [&](int64_t number) {
            const auto [in_a, in_b] = batch(number);
            IntegerConv own = first;
            own.input += in_a;
            own.first_row = number * first.geometry.pixels();
            convolve_codes(own, PackedCodes(View{run.at(right) + in_b, matrix.dtype, matrix.shape, matrix.strides}));
          });
        });
      });
}

std::unique_ptr<Kernel> prepare_conv(const NodeView& node, PlanContext& context) {
  const NDArray image = with_adjacent_channels(context, context.inputs()[X].dense());
  const NDArray weights = context.inputs()[Weights].dense();
  BoundProduct bound(node, context, channels_last(image.rank()));
  const int64_t groups = node.call.integer("groups");
  const ConvGeometry geometry(conv_window(node.call), layout_of(image), context.output_shape(0));
  if (!helpers::is_depthwise(groups, weights.shape()) || !suits_depthwise_tiles(geometry))
    return with_packed("integer conv", context, std::move(bound), geometry, image, by_groups(weights, groups));
  const Address taps = context.bind(dense_in(context, by_groups(weights, 1)));
  const Address x = context.bind(image);
  return make_kernel("integer depthwise", [taps, with_problem = std::move(bound).finish(context, geometry, x)](
                                              const RunContext& run) {
    with_problem(run, [&](const IntegerConv& problem) { convolve_codes_depthwise(problem, run.at<uint8_t>(taps)); });
  });
}

bool fits_matmul(const NodeView& node) { return fused_integer::is_plain_matmul(node.call); }

bool fits_conv(const NodeView& node) {
  const Call& call = node.call;
  return fused_integer::has_plain_codes(call) && call.input(X).rank() <= kMaxImageRank &&
         product(slice(call.input(Weights).shape, 2, call.input(Weights).rank())) <= kMaxTaps;
}

// The codes keep the layout of the input.
std::unique_ptr<Kernel> prepare_quantization(const NodeView& /*node*/, PlanContext& context) {
  const NDArray& given = context.inputs().front().dense();
  const Axes order = memory_order(given.shape(), given.strides());
  const Address x = context.bind(context.in_order(given, order));
  const Address codes = context.bind(context.make_output(0, order));
  const Address scale = context.bind(context.make_output(1));
  const Address zero_point = context.bind(context.make_output(2));
  return make_kernel("quantize", [=, count = given.count()](const RunContext& run) {
    const Quantization found = quantize_dynamically(run.at<float>(x), count, run.at<uint8_t>(codes));
    *run.at<float>(scale) = found.scale;
    *run.at<uint8_t>(zero_point) = found.zero_point;
  });
}

}  // namespace

void add_integer_kernels(KernelTable& table) {
  for (const ops::Handle op : {ops::quantized_matmul, ops::fused_integer_matmul})
    table.add({op, prepare_matmul, fits_matmul});
  for (const ops::Handle op : {ops::quantized_conv, ops::fused_integer_conv}) table.add({op, prepare_conv, fits_conv});
  table.add({ops::quantize_dynamically, prepare_quantization, is_float32});
}

}  // namespace ndg::core::cpu_backend

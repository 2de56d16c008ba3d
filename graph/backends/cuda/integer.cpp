// Matmuls and convolutions of 8-bit codes on CUDA, and the dynamic quantisation that may come before them. The tensor
// cores multiply the codes as they are, and the zero points are made up for afterwards:
//
//   sum (a - za)(b - zb) = sum a b - zb sum a - za sum (b - zb)
#include "ops/core/fused/integer.h"
#include "graph/backends/cuda/conv_kernels.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/backends/cuda/limits.h"
#include "graph/backends/cuda/stepped_gemm.h"
#include "graph/eager/dispatch.h"
#include "helpers/cuda/gemm/codes.h"
#include "helpers/cuda/gemm/hopper_gemm.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::cuda_backend {
namespace {

using helpers::IntegerStep;
using helpers::cuda::HopperGemm;
using enum fused_integer::Input;
using enum GemmStep::Kind;

// Holds the result of a loop over constants, which the host runs.
struct ComputedConstant {
  ComputedConstant(const NDArray& /*first*/, const Program& program, const Shape& shape, const Values& inputs,
                   const Type& result)
      : array(
            run_loop({program, to_dims(shape), {result}, std::nullopt}, inputs, {Device::cpu()}, {}).front().dense()) {}

  NDArray array;
};

GemmStep gemm_step(const IntegerStep& step) {
  constexpr std::array kKinds = {MultiplyColumns, AddColumns, AddResidual, Activate, Quantize, Dequantize, Lookup};
  const GemmStep::Kind kind = kKinds.at(static_cast<size_t>(step.kind));
  return {kind, kind == Activate ? step.activation : helpers::Activation(), step.dtype, step.scale, step.zero_point};
}

class IntegerProduct {
 public:
  // The weights have their columns on the first axis, and the result is dense in `order`.
  IntegerProduct(const NodeView& node, PlanContext& context, NDArray weights, Axes order)
      : node_(node),
        context_(context),
        inputs_(context.stored_inputs()),
        weights_(std::move(weights)),
        order_(std::move(order)),
        columns_(weights_.shape()[0]) {
    inputs_.resize(std::max<size_t>(inputs_.size(), FirstOperand));
    if (inputs_[XZeroPoint].is_present()) inputs_[XZeroPoint] = inputs_[XZeroPoint].dense().view({}, {});
  }

  // The zero point pads an image, which is then one that needs no padding.
  NDArray padded(const NDArray& image, helpers::Window& window) {
    Shape shape = image.shape();
    for (size_t axis = 0; axis < window.axes(); ++axis)
      shape[axis + 2] += window.pads_before[axis] + window.pads_after[axis];
    if (shape == image.shape()) return image;
    const NDArray whole = context_.temporary(image.dtype(), shape, order_);
    Formula formula;
    const Expr padding = cast(operand(formula, XZeroPoint, 0), image.dtype());
    context_.add_loop("fill", formula.finish({padding}), shape, {inputs_[XZeroPoint]}, {whole});
    int64_t corner = 0;
    for (size_t axis = 0; axis < window.axes(); ++axis) {
      corner += std::exchange(window.pads_before[axis], 0) * whole.strides()[axis + 2];
      window.pads_after[axis] = 0;
    }
    context_.add_copy(image, whole.view(image.shape(), whole.strides(), corner));
    return whole;
  }

  bool is_centred(fused_integer::Input factor) const {
    const Value& zero_points = inputs_[factor + 2];
    if (!zero_points.is_present()) return shift_of(factor) == 0;
    return context_.is_constant(zero_points.dense()) &&
           std::ranges::all_of(scalars_of(zero_points.dense()),
                               [&](const Scalar& each) { return each.to_double() == shift_of(factor); });
  }

  // The left factor is [rows, depth], or an image with its window. Each column's weights are read in `weights_order`.
  void plan(std::string_view name, NDArray left, const Axes& weights_order,
            const std::optional<helpers::Window>& window = {}) {
    Shape padded = weights_.shape();
    if (window) padded[1] = ceil_divide(padded[1], HopperGemm::kTapBytes) * HopperGemm::kTapBytes;
    const NDArray codes = shifted(Weights, weights_);
    const int64_t depth = element_count(padded) / columns_;
    const NDArray right = context_.converted(codes, codes.dtype(), weights_order, padded);
    left = shifted(X, left);
    SteppedGemm gemm{left, right.view({depth, columns_}, {1, depth}), as_matrix(context_.make_output(0, order_))};
    gemm.window = window;
    if (!is_centred(Weights)) gemm.add({SubtractProducts}, {weights_zero_points(), sums_of_rows(left)});
    gemm.add_if_present(AddOffsets, is_centred(X) ? inputs_[Bias] : offsets());
    add_steps(gemm);
    gemm.owners = std::move(owners_);
    plan_gemm(name, context_, std::move(gemm));
  }

 private:
  // cuBLASLt multiplies only signed codes, so this much is taken from unsigned ones and their zero points.
  int shift_of(fused_integer::Input factor) const {
    return inputs_[factor].dtype() == DType::UInt8 && !HopperGemm::runs_on(context_.device()) ? 128 : 0;
  }

  // Reads an input as int32, from this position among a loop's arrays. An absent one is 0.
  Expr operand(Formula& formula, fused_integer::Input input, size_t position) const {
    return formula.convert(inputs_[input].is_present() ? formula.input(position, inputs_[input].dtype()) : Expr(0),
                           DType::Int32);
  }

  // Returns the result of a loop, which is run only once if it reads only constants. `name` identifies its formula.
  NDArray computed(std::string name, const Program& program, const Shape& shape, const Values& inputs) {
    const DType dtype = program.instructions[program.outputs[0]].dtype;
    const Shape kept = program.reduced_axes.any() ? Shape{shape[0]} : shape;
    if (std::ranges::any_of(
            inputs, [&](const Value& each) { return each.is_present() && !context_.is_constant(each.dense()); }) ||
        !context_.is_constant(weights_)) {
      const NDArray result = context_.temporary(dtype, kept, {});
      context_.add_loop("loop", program, shape, inputs, {result});
      return result;
    }
    for (const Value& input : inputs) name += input.is_present() ? ";" + identity_of(input.dense()) : ";";
    const auto constant = context_.constants().packed<ComputedConstant>(weights_, name, program, shape, inputs,
                                                                        Type{dtype, to_dims(kept)});
    owners_.push_back(constant);
    return constant->array;
  }

  NDArray shifted(fused_integer::Input factor, const NDArray& codes) {
    if (shift_of(factor) == 0) return codes;
    Formula formula;
    const Expr code = cast(formula.input(0, codes.dtype()), DType::Int32);
    return computed("signed codes", formula.finish({cast(code - shift_of(factor), DType::Int8)}), codes.shape(),
                    {codes});
  }

  NDArray sums_of_rows(const NDArray& codes) {
    Formula formula;
    formula.reduce_over(AxisSet((uint64_t{1} << codes.rank()) - 2));
    const Expr sum = row_sum(cast(formula.input(0, codes.dtype()), DType::Int32));
    return computed("sums", formula.finish({cast(sum, DType::Int32)}), codes.shape(), {codes});
  }

  NDArray weights_zero_points() {
    Formula formula;
    return computed("zero points", formula.finish({operand(formula, WeightsZeroPoint, 0) - shift_of(Weights)}),
                    {columns_}, {inputs_[WeightsZeroPoint]});
  }

  // Returns the bias less za sum (b - zb).
  NDArray offsets() {
    Formula formula;
    const Expr depth = Expr::parameter(weights_.count() / columns_);
    const Expr sums = formula.input(0, DType::Int32) - operand(formula, WeightsZeroPoint, 1) * depth;
    const Expr offset = operand(formula, Bias, 3) - (operand(formula, XZeroPoint, 2) - shift_of(X)) * sums;
    return computed(fmt::format("offsets {}", shift_of(X)), formula.finish({offset}), {columns_},
                    {sums_of_rows(weights_), inputs_[WeightsZeroPoint], inputs_[XZeroPoint], inputs_[Bias]});
  }

  NDArray as_matrix(const NDArray& dense) const {
    return dense.view({dense.count() / columns_, columns_}, {columns_, 1});
  }

  void add_steps(SteppedGemm& gemm) const {
    const helpers::IntegerSteps steps = fused_integer::steps_of(node_.call);
    if (!steps.empty()) gemm.add({ToFloat});
    for (size_t next = FirstOperand; const IntegerStep& step : steps) {
      GemmStep own = gemm_step(step);
      if (own.kind == Lookup) own.dtype = gemm.steps.back().dtype;
      Values operands;
      if (step.has_operand()) operands.push_back(inputs_[next++]);
      if (own.kind == AddResidual)
        operands[0] = as_matrix(context_.converted(operands[0].dense(), operands[0].dtype(), order_));
      gemm.add(own, operands);
    }
  }

  const NodeView& node_;
  PlanContext& context_;
  Values inputs_;
  NDArray weights_;
  Axes order_;
  int64_t columns_;
  std::vector<std::shared_ptr<const void>> owners_;
};

std::unique_ptr<Kernel> prepare_matmul(const NodeView& node, PlanContext& context) {
  NDArray b = context.stored_inputs()[Weights].dense();
  while (b.rank() > 2) b = b[0];
  IntegerProduct(node, context, node.call.flag("transpose_b") ? b : b.permute({1, 0}),
                 all_axes(std::ssize(context.output_shape(0))))
      .plan("integer gemm", as_rows(context, context.stored_inputs()[X].dense()), {0, 1});
  return nullptr;
}

// This is im2col, of an image that needs no padding. A row has each tap's channels in turn, and starts at a multiple of
// 16 bytes.
NDArray rows_of_windows(PlanContext& context, const NDArray& image, const helpers::Window& window) {
  const NDArray windows = windows_of(image, window, channels_last(image.rank()));
  const Shape shape = windows.shape();
  const Shape matrix = {element_count(result_shape(window, image.shape(), 1)),
                        element_count(window.size) * image.shape()[1]};
  const std::optional<Strides> in_place = reshaped_strides(shape, windows.strides(), matrix);
  if (in_place && (*in_place)[0] >= matrix[1]) return image.view(matrix, *in_place);

  const int64_t row_bytes = ceil_divide(matrix[1], HopperGemm::kDepthBytes) * HopperGemm::kDepthBytes;
  const NDArray rows = context.temporary(image.dtype(), {matrix[0], row_bytes}, {}).view(matrix, {row_bytes, 1});
  context.add_copy(windows, rows.view(shape, reshaped_strides(matrix, rows.strides(), shape).value()));
  return rows;
}

std::unique_ptr<Kernel> prepare_conv(const NodeView& node, PlanContext& context) {
  NDArray image = context.stored_inputs()[X].dense();
  const Axes order = channels_last(image.rank());
  IntegerProduct product(node, context, context.stored_inputs()[Weights].dense(), order);
  helpers::Window window = conv_window(node.call);
  // TMA reads the windows in place, and pads with zeros. With few channels, most of what it brought would be padding.
  const bool is_implicit = HopperGemm::runs_on(context.device()) && HopperGemm::takes(window) &&
                           image.shape()[1] >= HopperGemm::kTapBytes / 4 && product.is_centred(Weights) &&
                           std::max(element_count(window.size), element_count(window.strides)) > 1;
  if (!is_implicit || !product.is_centred(X)) image = product.padded(image, window);
  is_implicit ? product.plan("integer conv", image.permute(order), order, window)
              : product.plan("integer conv", rows_of_windows(context, image, window), order);
  return nullptr;
}

// The codes keep the layout of the input, which is read in the dtype that it is kept in.
std::unique_ptr<Kernel> prepare_quantization(const NodeView& /*node*/, PlanContext& context) {
  const NDArray& given = context.stored_inputs().front().dense();
  const Axes order = memory_order(given.shape(), given.strides());
  const BoundView x = context.bind_view(context.in_order(given, order));
  const Address codes = context.bind(context.make_output(0, order));
  const Address scale = context.bind(context.make_output(1, {}, DType::Float32));
  const Address zero_point = context.bind(context.make_output(2));
  return make_kernel("quantize", [=, device = context.device()](const RunContext& run) {
    helpers::cuda::quantize_dynamically(device, run.view(x), run.at(codes), run.at(scale), run.at(zero_point));
  });
}

bool is_small(const Type& array) { return product(array.shape) <= std::numeric_limits<int32_t>::max(); }

bool fits_matmul(const NodeView& node) {
  const Type& weights = node.call.input(Weights);
  return fused_integer::is_plain_matmul(node.call) && product(slice(weights.shape, 0, weights.rank() - 2)) == 1 &&
         is_small(node.call.input(X));
}

bool fits_conv(const NodeView& node) {
  const Call& call = node.call;
  const auto is_padding = [&](const char* name) {
    return std::ranges::all_of(window_attribute(call, name), [](const Dim& size) { return size >= 0; });
  };
  return fused_integer::has_plain_codes(call) && call.size("groups") == 1 && call.input(X).rank() <= kMaxImageRank &&
         is_padding("pads_before") && is_padding("pads_after") && is_small(call.input(X));
}

}  // namespace

void add_integer_kernels(KernelTable& table) {
  for (const ops::Handle op : {ops::quantized_matmul, ops::fused_integer_matmul})
    table.add({op, prepare_matmul, fits_matmul});
  for (const ops::Handle op : {ops::quantized_conv, ops::fused_integer_conv}) table.add({op, prepare_conv, fits_conv});
  table.add({ops::quantize_dynamically, prepare_quantization,
             [](const NodeView& node) { return node.has_only(DType::Float32); }});
}

}  // namespace ndg::core::cuda_backend

#include "ops/core/fused/integer.h"

#include "ops/compose.h"
#include "ops/core/fused/fused.h"
#include "ops/core/quantized.h"

namespace ndg::core::fused_integer {
namespace {

using helpers::IntegerStep;
using helpers::IntegerSteps;
using enum IntegerStep::Kind;

Var apply(const IntegerStep& step, const Var& x, const Var& operand, int64_t column_axis) {
  const auto scale = [&] { return full(x.builder(), {DType::Float32, {}}, double{step.scale}); };
  const auto zero_point = [&] { return full(x.builder(), {step.dtype, {}}, step.zero_point); };
  const auto real = [&](const Var& codes) { return invoke(ops::dequantize_elements, {codes, scale(), zero_point()}); };
  switch (step.kind) {
    case Multiply: return x * along_axis(operand, column_axis, x.rank());
    case Add: return x + along_axis(operand, column_axis, x.rank());
    case AddResidual: return x + (step.dtype == DType::Float32 ? operand : real(operand));
    case Activate: return fused::activated(x, step.activation);
    case Quantize: return quantize_to_bytes(x, scale(), zero_point());
    case Dequantize: return real(x);
    case Lookup: break;
  }
  return take(operand, cast(x, DType::Int32) + -helpers::lowest_code(x.dtype()), 0);
}

Var fused_product(ops::Handle plain, const Inputs& x, const Call& call) {
  NamedAttributes attributes;
  for (const AttributeSpec& spec : declaration_of(plain).attribute_specs)
    attributes.emplace_back(spec.name, call.get(spec.name));
  Var value =
      reshape(invoke(plain, {x[X], x[Weights], x[XZeroPoint], x[WeightsZeroPoint]}, attributes), call.sizes("shape"));
  const int64_t column_axis = plain == ops::quantized_conv ? 1 : value.rank() - 1;
  value = cast(value + along_axis(x[Bias], column_axis, value.rank()), DType::Float32);
  size_t operand = FirstOperand;
  for (const IntegerStep& step : steps_of(call))
    value = apply(step, value, step.has_operand() ? x[operand++] : Var(), column_axis);
  return value;
}

OpDecl& declare_fused(Registry& registry, ops::Handle handle, ops::Handle plain, const char* name) {
  OpDecl& op = registry.declare_internal(handle, name, "The plain op, with a bias and one step or more.");
  op.attribute_specs = std::ranges::find(registry.all(), plain, &OpDecl::handle)->attribute_specs;
  return op.inputs({"x", "weights", optional("x_zero_point"), optional("weights_zero_point"), variadic("operands")})
      .attributes({attr::integers("shape"), attr::integers("steps"), attr::integers("dtypes"), attr::numbers("scales"),
                   attr::integers("zero_points"), attr::integer("activation", 0), attr::number("low", 0),
                   attr::number("high", 0)})
      .composite([plain](const Inputs& x, const Call& call) { return fused_product(plain, x, call); });
}

}  // namespace

NamedAttributes attributes_of(const IntegerSteps& steps, const Dims& shape) {
  Axes kinds;
  Axes dtypes;
  std::vector<double> scales;
  Axes zero_points;
  helpers::Activation activation;
  for (const IntegerStep& step : steps) {
    kinds.push_back(static_cast<int64_t>(step.kind));
    dtypes.push_back(static_cast<int64_t>(step.dtype));
    scales.push_back(step.scale);
    zero_points.push_back(step.zero_point);
    if (step.kind == Activate) activation = step.activation;
  }
  NamedAttributes attributes = fused::activation_attributes(activation);
  attributes.insert(
      attributes.end(),
      {{"shape", shape}, {"steps", kinds}, {"dtypes", dtypes}, {"scales", scales}, {"zero_points", zero_points}});
  return attributes;
}

IntegerSteps steps_of(const Call& call) {
  IntegerSteps steps;
  for (size_t i = 0; call.op().has_attribute("steps") && i < call.sizes("steps").size(); ++i) {
    steps.push_back({static_cast<IntegerStep::Kind>(call.sizes("steps")[i].value()),
                     static_cast<DType>(call.sizes("dtypes")[i].value()), static_cast<float>(call.numbers("scales")[i]),
                     static_cast<int32_t>(call.sizes("zero_points")[i].value()), fused::activation_of(call)});
  }
  return steps;
}

bool has_plain_codes(const Call& call) {
  for (const size_t factor : {X, Weights}) {
    const Type& codes = call.input(factor);
    if (!helpers::is_byte(codes.dtype) || codes.rank() < 2 || product(codes.shape) == 0) return false;
    if (!call.has_input(factor + 2)) continue;
    const Type& zero_points = call.input(factor + 2);
    if (zero_points.dtype != codes.dtype || zero_points.rank() > 1 || (factor == X && product(zero_points.shape) != 1))
      return false;
  }
  return true;
}

bool is_plain_matmul(const Call& call) {
  if (!has_plain_codes(call) || call.size("bits") != 0) return false;
  const Dim& columns = call.input(Weights).size(call.flag("transpose_b") ? -2 : -1);
  return !call.has_input(WeightsZeroPoint) || product(call.input(WeightsZeroPoint).shape) == 1 ||
         call.input(WeightsZeroPoint).size(0) == columns;
}

void declare(Registry& registry) {
  const auto unsigned_codes = [](Shape shape) { return SampleInput{std::move(shape), 0, 256, DType::UInt8}; };
  const auto signed_codes = [](Shape shape) { return SampleInput{std::move(shape), -128, 128, DType::Int8}; };
  const SampleInput bias{{6}, -999, 999, DType::Int32};
  const SampleInput scales{{6}, 1e-4, 2e-4, DType::Float32};
  const IntegerStep relu{.kind = Activate, .activation = helpers::Activation::clamp(0, helpers::Activation::kInfinity)};

  declare_fused(registry, ops::fused_integer_matmul, ops::quantized_matmul, "fused_integer_matmul")
      .sample({unsigned_codes({10, 13}), signed_codes({13, 6}), unsigned_codes({}), std::nullopt, bias, scales, scales,
               SampleInput{{2, 5, 6}, -4, 4, DType::Float32}},
              attributes_of({{Multiply}, {Add}, {AddResidual}, relu}, {2, 5, 6}))
      .sample({signed_codes({2, 5, 13}), unsigned_codes({2, 13, 6}), signed_codes({}), unsigned_codes({6}), bias,
               scales, unsigned_codes({256})},
              attributes_of({{Multiply}, {Quantize, DType::Int8, 0.1F, -7}, {Lookup}}, {2, 5, 6}));

  NamedAttributes depthwise = attributes_of({{Multiply}, {Quantize, DType::UInt8, 0.03F, 100}}, {2, 6, 3, 4});
  depthwise.insert(depthwise.end(), {{"groups", 6}, {"strides", 2}, {"pads_before", 1}});
  declare_fused(registry, ops::fused_integer_conv, ops::quantized_conv, "fused_integer_conv")
      .sample({unsigned_codes({2, 5, 6, 7}), signed_codes({6, 5, 3, 3}), unsigned_codes({}), std::nullopt, bias, scales,
               signed_codes({2, 6, 4, 5})},
              attributes_of({{Multiply},
                             {Quantize, DType::UInt8, 0.1F, 120},
                             {Dequantize, DType::UInt8, 0.1F, 120},
                             {AddResidual, DType::Int8, 0.1F, 3},
                             {Quantize, DType::Int8, 0.2F, -9}},
                            {2, 6, 4, 5}))
      .sample({signed_codes({2, 6, 7, 8}), unsigned_codes({6, 1, 3, 3}), signed_codes({}), unsigned_codes({6}), bias,
               scales},
              depthwise);
}

}  // namespace ndg::core::fused_integer

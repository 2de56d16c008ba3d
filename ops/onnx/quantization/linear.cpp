// Linear quantisation, lowered onto the core's quantised ops.
#include "helpers/integer_epilogue.h"
#include "ops/core/quantized.h"
#include "ops/onnx/casts.h"
#include "ops/onnx/conv_pool.h"
#include "ops/onnx/quantization/quantization.h"

namespace ndg::core::onnx {
namespace {

Var quantize(const Inputs& x, const Call& call) {
  const auto spread = [&](const Var& parameter) {
    return parameter ? spread_over(parameter, x[0].shape(), call.integer("axis"), call.size("block_size")) : parameter;
  };
  const DType dtype = x[2] ? x[2].dtype() : call.dtype_or("output_dtype", DType::UInt8);
  const DType precision = call.dtype_or("precision", floating((is_storage_only(x[1].dtype()) ? x[0] : x[1]).dtype()));
  const Var real = cast(x[0], precision);
  const Var scale = cast(spread(x[1]), precision);
  if (!is_floating(dtype) || call.flag("saturate")) return to_codes(real, scale, spread(x[2]), dtype);
  const Var steps = real / scale;
  return cast(x[2] ? steps + cast(spread(x[2]), precision) : steps, dtype);
}

Var dequantize(const Inputs& x, const Call& call) {
  return invoke(
      ops::dequantize, x.all,
      {{"axis", call.get("axis")}, {"block_size", call.get("block_size")}, {"dtype", call.get("output_dtype")}});
}

// A vector has a value for each row of the left factor.
Var by_rows(const Var& parameter) { return parameter.rank() == 1 ? expand(parameter, 1) : parameter; }

Var quantized_linear_matmul(const Inputs& x, const Call& /*call*/) {
  const Var scale = by_rows(x[1]) * x[4];
  if (!is_floating(x[0].dtype()))
    return requantize(invoke(ops::quantized_matmul, {x[0], x[3], x[2], x[5]}), scale, x[6], x[7]);
  return requantize(matmul(widened(x[0]) - by_rows(widened(x[2])), widened(x[3]) - widened(x[5])), scale, x[6], x[7]);
}

}  // namespace

// A cast to an integer saturates.
Var to_codes(const Var& real, const Var& scale, const Var& zero_point, DType dtype) {
  const bool are_float32 = real.dtype() == DType::Float32 && scale.dtype() == DType::Float32;
  if (are_float32 && helpers::is_byte(dtype) && (!zero_point || zero_point.dtype() == dtype))
    return quantize_to_bytes(real, scale, zero_point ? zero_point : full(real.builder(), {dtype, {}}, 0));
  const Var steps = widened(is_floating(dtype) ? real / scale : invoke("rint", {real / scale}));
  return saturating_cast(zero_point ? steps + cast(zero_point, steps.dtype()) : steps, dtype);
}

Vars quantize_dynamically(const Var& x) { return invoke_all(x.builder(), ops::quantize_dynamically, {x}); }

// The product is in float32, as ONNX Runtime's is.
Var requantize(const Var& totals, const Var& scale, const Var& result_scale, const Var& zero_point) {
  const Var steps = cast(totals, DType::Float32) * cast(scale / result_scale, DType::Float32);
  return to_codes(steps, number_like(steps, 1), zero_point, zero_point.dtype());
}

Var quantized_linear_conv(const Inputs& x, const Call& call) {
  Var totals = invoke(ops::quantized_conv, {x[0], x[3], x[2], x[5]}, conv_attributes(x[0], x[3], call));
  if (x[8]) totals = totals + along_axis(x[8], 1, totals.rank());
  return requantize(totals, x[1] * along_axis(x[4], 1, totals.rank()), x[6], x[7]);
}

void declare_quantization(Registry& registry) {
  declare_gguf(registry);
  declare_packing(registry);
  const SampleInput scale = {{}, 0.05, 0.1, DType::Float32};
  const SampleInput zero_point = uint8s({});
  const SampleInput reals = {{3, 5}, -4, 4, DType::Float32};
  const std::initializer_list<AttributeSpec> layout = {attr::integer("axis", 1), attr::integer("block_size", 0),
                                                       attr::dtype("output_dtype").optional()};
  declare(registry, "QuantizeLinear", "Rounds x / scale, adds the zero point, and saturates.",
          "x y_scale y_zero_point?", layout)
      .attributes({attr::flag("saturate", true), attr::dtype("precision").optional()})
      .composite(quantize)
      .sample({reals, scale, zero_point});
  declare(registry, "DequantizeLinear", "(x - zero point) times the scale.", "x x_scale x_zero_point?", layout)
      .composite(dequantize)
      .sample({uint8s({3, 5}), scale, zero_point});
  declare(registry, "DynamicQuantizeLinear",
          "Quantises to uint8 over the input's own range, and gives the scale and zero point too.", "x")
      .composite([](const Inputs& x, const Call&) { return quantize_dynamically(x[0]); })
      .sample({reals});

  declare(registry, "MatMulInteger", "The int32 matrix product of integers less their zero points.",
          "A B a_zero_point? b_zero_point?")
      .composite([](const Inputs& x, const Call&) { return invoke(ops::quantized_matmul, x.all); })
      .sample({uint8s({3, 4}), uint8s({4, 5}), zero_point, zero_point});
  declare(registry, "QLinearMatMul", "The matrix product of quantised arrays, quantised again.",
          "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point")
      .composite(quantized_linear_matmul)
      .sample({uint8s({3, 4}), scale, zero_point, uint8s({4, 5}), scale, zero_point, all_equal({}, 2, DType::Float32),
               zero_point});
  declare_convolution(registry, "ConvInteger", "The int32 convolution of integers less their zero points.",
                      "x w x_zero_point? w_zero_point?")
      .composite([](const Inputs& x, const Call& call) {
        return invoke(ops::quantized_conv, x.all, conv_attributes(x[0], x[1], call));
      })
      .sample({uint8s({1, 2, 5, 5}), uint8s({4, 2, 3, 3}), zero_point, zero_point});
  declare_convolution(registry, "QLinearConv", "The convolution of quantised arrays, quantised again.",
                      "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?")
      .composite(quantized_linear_conv)
      .sample({uint8s({1, 2, 5, 5}), scale, zero_point, uint8s({4, 2, 3, 3}), scale, zero_point,
               all_equal({}, 8, DType::Float32), zero_point});
}

}  // namespace ndg::core::onnx

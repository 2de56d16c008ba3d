// Quantised models are run in floating arithmetic, with integer products kept exact.
#include "ops/onnx/conv_pool.h"

namespace ndg::core::onnx {
namespace {

// Broadcasts a scale or a zero point, which is one number, one for each index along an axis, or one for each block
// along it.
Var spread(const Var& parameter, const Var& x, const Call& call) {
  if (!parameter) return parameter;
  const Dim& block = call.size("block_size");
  if (block == 0 && parameter.rank() <= 1 && product(parameter.shape()) == 1) return reshape(parameter, {});
  const int64_t axis = checked_axis(call.integer("axis"), x.rank());
  if (block == 0) return along_axis(parameter, axis, x.rank());
  return take(parameter, count_to(x.builder(), x.size(axis)) / size_value(x.builder(), block), axis);
}

// A cast saturates.
Var to_integers(const Var& real, const Var& zero_point, DType dtype) {
  const Var rounded = invoke("rint", {real});
  return cast(zero_point ? widened(rounded) + cast(zero_point, compute_type(rounded.dtype())) : rounded, dtype);
}

Var centred(const Var& x, const Var& zero_point, DType dtype) {
  return zero_point ? cast(x, dtype) - cast(zero_point, dtype) : cast(x, dtype);
}

Var quantize(const Inputs& x, const Call& call) {
  const DType dtype = x[2] ? x[2].dtype() : call.dtype_or("output_dtype", DType::UInt8);
  const DType precision = call.dtype_or("precision", floating(x[1].dtype()));
  return to_integers(cast(x[0], precision) / cast(spread(x[1], x[0], call), precision), spread(x[2], x[0], call),
                     dtype);
}

Var dequantize(const Inputs& x, const Call& call) {
  const Var steps = centred(x[0], spread(x[2], x[0], call), DType::Float32);
  return cast(steps * spread(x[1], x[0], call), call.dtype_or("output_dtype", x[1].dtype()));
}

Vars quantize_dynamically(const Inputs& x, const Call& /*call*/) {
  const Var low = invoke("scalar_min", {invoke("reduce_min", {x[0]})}, {{"scalar", 0}});
  const Var high = invoke("relu", {invoke("reduce_max", {x[0]})});
  const Var width = select(invoke("equals", {high, low}), number_like(low, 255), high - low);
  const Var scale = invoke("div_scalar", {width}, {{"scalar", 255}});
  const Var zero_point = to_integers(0.0 - low / scale, {}, DType::UInt8);
  return {to_integers(x[0] / scale, zero_point, DType::UInt8), scale, zero_point};
}

// A vector has a value for each row of the left factor.
Var by_rows(const Var& parameter) { return parameter && parameter.rank() == 1 ? expand(parameter, 1) : parameter; }

Var integer_matmul(const Var& a, const Var& a_zero, const Var& b, const Var& b_zero) {
  return invoke("matmul",
                {centred(a, a.rank() > 1 ? by_rows(a_zero) : a_zero, DType::Int32), centred(b, b_zero, DType::Int32)});
}

// float64 holds every such sum exactly.
Var integer_convolution(const Var& x, const Var& x_zero, const Var& weights, const Var& weights_zero,
                        const Call& call) {
  const Var by_filter = weights_zero && weights.rank() > 0 ? along_axis(weights_zero, 0, weights.rank()) : weights_zero;
  return cast(convolve(centred(x, x_zero, DType::Float64), centred(weights, by_filter, DType::Float64), {}, call),
              DType::Int32);
}

Var requantize(const Var& totals, const Var& scale, const Var& result_scale, const Var& zero_point) {
  return to_integers(cast(totals, DType::Float64) * (scale / result_scale), zero_point, zero_point.dtype());
}

}  // namespace

void declare_quantization(Registry& registry) {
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
      .composite(quantize_dynamically)
      .sample({reals});

  declare(registry, "MatMulInteger", "The int32 matrix product of integers less their zero points.",
          "A B a_zero_point? b_zero_point?")
      .composite([](const Inputs& x, const Call&) { return integer_matmul(x[0], x[2], x[1], x[3]); })
      .sample({uint8s({3, 4}), uint8s({4, 5}), zero_point, zero_point});
  declare(registry, "QLinearMatMul", "The matrix product of quantised arrays, quantised again.",
          "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point")
      .composite([](const Inputs& x, const Call&) {
        return requantize(integer_matmul(x[0], x[2], x[3], x[5]), by_rows(x[1]) * x[4], x[6], x[7]);
      })
      .sample({uint8s({3, 4}), scale, zero_point, uint8s({4, 5}), scale, zero_point, all_equal({}, 2, DType::Float32),
               zero_point});
  declare_convolution(registry, "ConvInteger", "The int32 convolution of integers less their zero points.",
                      "x w x_zero_point? w_zero_point?")
      .composite([](const Inputs& x, const Call& call) { return integer_convolution(x[0], x[2], x[1], x[3], call); })
      .sample({uint8s({1, 2, 5, 5}), uint8s({4, 2, 3, 3}), zero_point, zero_point});
  declare_convolution(registry, "QLinearConv", "The convolution of quantised arrays, quantised again.",
                      "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?")
      .composite([](const Inputs& x, const Call& call) {
        Var totals = integer_convolution(x[0], x[2], x[3], x[5], call);
        if (x[8]) totals = totals + along_axis(x[8], 1, totals.rank());
        return requantize(totals, x[1] * along_axis(x[4], 1, totals.rank()), x[6], x[7]);
      })
      .sample({uint8s({1, 2, 5, 5}), scale, zero_point, uint8s({4, 2, 3, 3}), scale, zero_point,
               all_equal({}, 8, DType::Float32), zero_point});
}

}  // namespace ndg::core::onnx

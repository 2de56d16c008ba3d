// What ONNX Runtime's quantiser writes for 8-bit activations: the QLinear family, and products that give floats.
#include "ops/onnx/microsoft/microsoft.h"
#include "ops/onnx/quantization/quantization.h"

namespace ndg::core::onnx {
namespace {

// Returns the floats of the codes at an input, which its scale and zero point follow.
Var real_at(const Inputs& x, size_t first) {
  require(x[first] && x[first + 1], "expected codes and their scale as inputs {} and {}", first, first + 1);
  return invoke(ops::dequantize, {x[first], x[first + 1], x[first + 2]});
}

Var codes_at(const Inputs& x, size_t scale, const Var& real, DType dtype) {
  return to_codes(real, reshape(x[scale], {}), x[scale + 1] ? reshape(x[scale + 1], {}) : Var(), dtype);
}

template <typename Apply>
Var in_layout(const Var& images, const Call& call, const Apply& apply) {
  const bool is_nhwc = call.op().has_attribute("channels_last") && call.flag("channels_last");
  return is_nhwc ? move_axis(apply(move_axis(images, -1, 1)), 1, -1) : apply(images);
}

// The op takes the attributes of the standard op that it wraps.
OpDecl& declare_wrapper(Registry& registry, const char* standard, std::string_view inputs) {
  const std::vector<AttributeSpec> specs = registry.declared(standard).attribute_specs;
  OpDecl& op = declare_contrib(registry, fmt::format("QLinear{}", standard).c_str(),
                               fmt::format("{} of quantised arrays, quantised again.", standard).c_str(), inputs);
  op.attribute_specs = specs;
  return op;
}

OpDecl& declare_unary(Registry& registry, const char* standard) {
  return declare_wrapper(registry, standard, "X x_scale x_zero_point? y_scale y_zero_point?")
      .composite([standard](const Inputs& x, const Call& call) {
        const auto apply = [&](const Var& real) { return delegate_to(standard, {x.builder, {real}}, call).front(); };
        return codes_at(x, 3, in_layout(real_at(x, 0), call, apply), x[0].dtype());
      });
}

Var concatenate(const Inputs& x, const Call& call) {
  Vars parts;
  for (size_t first = 2; first < x.all.size(); first += 3) parts.push_back(real_at(x, first));
  return codes_at(x, 0, concat(parts, call.integer("axis")), x[1].dtype());
}

Var quantized_gemm(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(3, 2);
  Var totals = invoke(ops::quantized_matmul, {call.flag("transA") ? transpose_matrices(x[0]) : x[0], x[3], x[2], x[5]},
                      {{"transpose_b", call.get("transB")}});
  if (x[6]) totals = totals + x[6];
  const Var scale = x[1] * x[4] * call.scalar("alpha");
  if (!x[7]) return cast(totals, DType::Float32) * scale;
  return requantize(totals, scale, x[7], x[8] ? x[8] : number_like(x[0], 0));
}

// The inputs are A, B, their scales, their zero points and a bias.
Var matmul_to_float(const Inputs& x, const Call& /*call*/) {
  const Var sums = cast(invoke(ops::quantized_matmul, {x[0], x[1], x[4], x[5]}), DType::Float32) * (x[2] * x[3]);
  return cast(x[6] ? sums + x[6] : sums, x[2].dtype());
}

Var dynamic_matmul(const Inputs& x, const Call& call) {
  const Vars a = quantize_dynamically(x[0]);
  return matmul_to_float({x.builder, {a[0], x[1], a[1], x[2], a[2], x[3], x[4]}}, call);
}

Var conv_in_layout(Inputs x, const Call& call) {
  return in_layout(x[0], call, [&](const Var& images) {
    x.all[0] = images;
    return quantized_linear_conv(x, call);
  });
}

}  // namespace

void declare_contrib_quantized(Registry& registry) {
  const SampleInput scale{{}, 0.05, 0.1, DType::Float32};
  const SampleInput zero = uint8s({});
  const SampleInput codes = uint8s({3, 5});
  const SampleInput images = uint8s({1, 2, 5, 5});
  for (const char* name : {"Add", "Mul"}) {
    declare_wrapper(registry, name, "A a_scale a_zero_point? B b_scale b_zero_point? c_scale c_zero_point?")
        .composite([name](const Inputs& x, const Call&) {
          return codes_at(x, 6, invoke_onnx(x.builder, name, {real_at(x, 0), real_at(x, 3)}), x[0].dtype());
        })
        .sample({codes, scale, zero, uint8s({5}), scale, zero, all_equal({}, 1, DType::Float32), zero});
  }
  for (const char* name : {"LeakyRelu", "Sigmoid"})
    declare_unary(registry, name).sample({codes, scale, zero, scale, zero});
  declare_unary(registry, "Softmax")
      .sample({codes, scale, zero, all_equal({}, 1.0 / 256, DType::Float32), all_equal({}, 0, DType::UInt8)},
              {{"opset", 13}, {"axis", -1}});
  const AttributeSpec layout = attr::flag("channels_last");
  declare_unary(registry, "AveragePool")
      .attributes({layout})
      .sample({images, scale, zero, scale, zero}, {{"kernel_shape", Shape{2, 2}}});
  declare_unary(registry, "GlobalAveragePool").attributes({layout}).sample({images, scale, zero, scale, zero});
  declare_wrapper(registry, "Concat", "y_scale y_zero_point inputs...")
      .composite(concatenate)
      .sample({scale, zero, codes, scale, zero, codes, scale, zero}, {{"axis", 1}});
  declare_wrapper(registry, "Where", "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point")
      .composite([](const Inputs& x, const Call&) {
        return codes_at(x, 7, select(x[0], real_at(x, 1), real_at(x, 4)), x[1].dtype());
      })
      .sample({bools({3, 5}), codes, scale, zero, codes, scale, zero, scale, zero});
  declare_wrapper(registry, "Conv", "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?")
      .attributes({layout})
      .composite(conv_in_layout)
      .sample({uint8s({1, 5, 5, 2}), scale, zero, uint8s({4, 2, 3, 3}), scale, zero, all_equal({}, 8, DType::Float32),
               zero},
              {{"channels_last", true}});
  OpDecl& pool = declare_contrib(registry, "NhwcMaxPool", "MaxPool of images whose channels are last.", "x");
  pool.attribute_specs = registry.declared("MaxPool").attribute_specs;
  pool.composite([](const Inputs& x, const Call& call) {
        return move_axis(delegate_to("MaxPool", {x.builder, {move_axis(x[0], -1, 1)}}, call).front(), 1, -1);
      })
      .sample({uint8s({1, 5, 5, 2})}, {{"kernel_shape", Shape{2, 2}}, {"output_count", 1}});

  const SampleInput weights = uint8s({5, 4});
  const SampleInput bias{{4}, -1, 1, DType::Float32};
  declare_contrib(registry, "QGemm", "Gemm of quantised arrays, as floats or quantised again.",
                  "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?",
                  {attr::number("alpha", 1), attr::flag("transA"), attr::flag("transB")})
      .composite(quantized_gemm)
      .sample({codes, scale, zero, weights, scale, zero, SampleInput{{4}, -99, 99, DType::Int32}});
  declare_contrib(registry, "MatMulIntegerToFloat", "MatMulInteger, times the scales, plus a bias.",
                  "A B a_scale b_scale a_zero_point? b_zero_point? bias?")
      .composite(matmul_to_float)
      .sample({codes, weights, scale, scale, zero, zero, bias});
  declare_contrib(registry, "DynamicQuantizeMatMul", "MatMulIntegerToFloat, of A as DynamicQuantizeLinear gives it.",
                  "A B b_scale b_zero_point? bias?")
      .composite(dynamic_matmul)
      .sample({SampleInput{{3, 5}, -4, 4, DType::Float32}, weights, scale, zero, bias});
  declare_contrib(registry, "MatMulInteger16", "The int32 product of matrices of 16-bit integers.", "A B")
      .composite([](const Inputs& x, const Call&) { return invoke(ops::quantized_matmul, x.all); })
      .sample({SampleInput{{3, 5}, -999, 999, DType::Int16}, SampleInput{{5, 4}, -999, 999, DType::Int16}});
}

}  // namespace ndg::core::onnx

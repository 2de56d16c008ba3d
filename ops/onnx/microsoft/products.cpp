// Matmuls and convolutions that are fused with a transpose, a scale, a residual or an activation.
#include "libnd4j/text.h"
#include "ops/onnx/conv_pool.h"
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

// With transBatch, a factor's first axis is that of its rows.
Var fused_matmul(const Inputs& x, const Call& call) {
  const auto factor = [&](size_t input, const char* batch) {
    return call.flag(batch) ? move_axis(x[input], 0, -2) : x[input];
  };
  const Var product = invoke("matmul", {factor(0, "transBatchA"), factor(1, "transBatchB")},
                             {{"transpose_a", call.flag("transA") && x[0].rank() > 1},
                              {"transpose_b", call.flag("transB") && x[1].rank() > 1}});
  return call.number("alpha") == 1 ? product : product * call.scalar("alpha");
}

// The parameters are the activation's first attributes, in their order.
Var activated(const Var& x, const Call& call, std::span<const double> parameters) {
  const std::string& name = call.text("activation");
  if (name.empty()) return x;
  require(is_among(name, {"Celu", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu",
                          "ScaledTanh", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}),
          "attribute 'activation': expected one of ONNX's activations, got {:?}", name);
  const OpDecl& op = dialect().find(name) != nullptr ? dialect().at(name) : dialect().at("onnxruntime." + name);
  Attributes attributes(op.attribute_specs);
  for (size_t i = 0; i < std::min(parameters.size(), op.attribute_specs.size()); ++i) attributes.set(i, parameters[i]);
  return x.builder().call(op, {x}, attributes).front();
}

Var fused_gemm(const Inputs& x, const Call& call) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) parameters.push_back(call.number(name));
  }
  return activated(delegate_to("Gemm", x, call).front(), call, parameters);
}

Var fused_conv(const Inputs& x, const Call& call) {
  const Var sums = invoke(ops::convolution, {x[0], x[1], x[2]}, conv_attributes(x[0], x[1], call));
  return activated(x[3] ? sums + x[3] : sums, call, call.numbers("activation_params"));
}

Var nhwc_conv(const Inputs& x, const Call& call) {
  return move_axis(
      delegate_to("Conv", {x.builder, {move_axis(x[0], -1, 1), move_axis(x[1], -1, 1), x[2]}}, call).front(), 1, -1);
}

// The differences are taken directly, since the shortcut through a matmul loses small distances.
Var distances(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  call.expect_rank(1, 2);
  call.expect_shape(1, {x[1].size(0), x[0].size(1)});
  const Var squares = reduce("reduce_sum", invoke(ops::squared_difference, {expand(x[0], 1), x[1]}), {2});
  return call.choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : invoke(ops::sqrt, {squares});
}

}  // namespace

void declare_contrib_products(Registry& registry) {
  const SampleInput left = floats({3, 4}, -1, 1);
  const SampleInput right = floats({4, 5}, -1, 1);
  const std::initializer_list<AttributeSpec> factors = {attr::number("alpha", 1), attr::flag("transA"),
                                                        attr::flag("transB")};
  for (const char* name : {"FusedMatMul", "TransposeMatMul", "SparseToDenseMatMul"}) {
    declare_contrib(registry, name, "alpha A B, where A and B may be transposed.", "A B", factors)
        .attributes({attr::flag("transBatchA"), attr::flag("transBatchB")})
        .composite(fused_matmul)
        .sample({left, floats({5, 4})}, {{"alpha", 0.5}, {"transB", true}});
  }
  declare_contrib(registry, "FusedGemm", "Gemm, and then an activation.", "A B C?", factors)
      .attributes({attr::number("beta", 1), attr::text("activation", ""), attr::number("activation_alpha").optional(),
                   attr::number("activation_beta").optional(), attr::number("activation_gamma").optional()})
      .composite(fused_gemm)
      .sample({left, right, floats({5})}, {{"activation", "Tanh"}});
  declare_contrib(registry, "GemmFastGelu", "FastGelu of X W.", "X W bias?")
      .composite([](const Inputs& x, const Call&) {
        return invoke(ops::gelu_tanh, {x[2] ? matmul(x[0], x[1]) + x[2] : matmul(x[0], x[1])});
      })
      .sample({left, right, floats({5})});
  declare_contrib(registry, "CDist", "The Euclidean distance of each row of A from each of B, or its square.", "A B",
                  {attr::text("metric", "sqeuclidean")})
      .composite(distances)
      .sample({left, floats({5, 4})});
  declare_contrib(registry, "Inverse", "The inverse of each matrix.", "X")
      .composite([](const Inputs& x, const Call&) { return invoke("matrix_inverse", x.all); })
      .sample({SampleInput{{2, 3, 3}, -1, 1, {}, 4}});

  declare_convolution(registry, "com.microsoft.FusedConv", "Conv, plus a residual, and then an activation.",
                      "X W B? Z?")
      .attributes({attr::text("activation", ""), attr::numbers("activation_params", std::vector<double>())})
      .composite(fused_conv)
      .sample({floats({2, 4, 5, 6}), floats({3, 4, 3, 3}, -0.2, 0.2), floats({3}), floats({2, 3, 3, 4})},
              {{"activation", "Sigmoid"}});
  declare_convolution(registry, "com.microsoft.NhwcConv", "Conv of images and weights whose channels are last.",
                      "X W B?")
      .composite(nhwc_conv)
      .sample({floats({2, 5, 6, 4}), floats({3, 3, 3, 4}), floats({3})});
}

}  // namespace ndg::core::onnx

#include "ops/core/fused/fused.h"

#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/core/fused/attention.h"
#include "ops/core/fused/cached_attention.h"
#include "ops/core/fused/choose_token.h"
#include "ops/core/fused/integer.h"
#include "ops/core/fused/projection.h"
#include "ops/core/fused/scaled_matmul.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

using helpers::Activation;

// The totals have their columns or channels last.
Var with_epilogue(Var totals, const Inputs& x, const Call& call) {
  if (x[fused::Bias]) totals = totals + x[fused::Bias];
  if (x[fused::Scale]) totals = totals * x[fused::Scale];
  if (x[fused::Shift]) totals = totals + x[fused::Shift];
  const Axes order = call.integers("order");
  totals = permute(reshape(totals, permuted(call.sizes("shape"), order)), inverse_order(order));
  return fused::activated(x[fused::Residual] ? totals + x[fused::Residual] : totals, fused::activation_of(call));
}

Var fused_matmul(const Inputs& x, const Call& call) {
  return with_epilogue(matmul(x[fused::X], x[fused::Weights]), x, call);
}

Var fused_conv(const Inputs& x, const Call& call) {
  NamedAttributes window;
  for (const AttributeSpec& spec : declaration_of(ops::convolution).attribute_specs)
    window.emplace_back(spec.name, call.get(spec.name));
  const Var image = x[fused::kGate] ? x[fused::X] * x[fused::kGate] : x[fused::X];
  const Var totals = invoke(ops::convolution, {image, x[fused::Weights]}, window);
  return with_epilogue(permute(totals, channels_last(totals.rank())), x, call);
}

Vars fused_conv_mean(const Inputs& x, const Call& call) {
  const Var image = fused_conv(x, call);
  const Axes axes = all_axes(image.rank());
  return {image, invoke(ops::reduce_mean, {image}, {{"axes", Axes(axes.begin() + 2, axes.end())}})};
}

Var fused_norm(const Inputs& x, const Call& call) {
  return invoke(call.flag("centres") ? ops::layer_norm : ops::rms_norm, x.all,
                {{"axis", call.get("axis")}, {"epsilon", call.get("epsilon")}});
}

Var fused_interpolation(const Inputs& x, const Call& call) {
  const Var halfway = invoke(ops::weighted_take, {x[0], x[1], x[2]}, {{"axis", call.get("axis")}});
  return invoke(ops::weighted_take, {halfway, x[3], x[4]}, {{"axis", call.size("axis") + 1}});
}

// The op has the attributes of the plain one first. `is_sensitive` says that an exact total must stay exact.
OpDecl& declare_with_epilogue(Registry& registry, ops::Handle handle, ops::Handle plain, const char* name) {
  OpDecl& op = registry.declare_internal(handle, name, "The plain op, with an epilogue.");
  op.attribute_specs = std::ranges::find(registry.all(), plain, &OpDecl::handle)->attribute_specs;
  return op.inputs({"x", "weights", optional("bias"), optional("scale"), optional("shift"), optional("residual")})
      .attributes({attr::integers("shape"), attr::integers("order"), attr::integer("activation", 0),
                   attr::number("low", 0), attr::number("high", 0), attr::flag("is_sensitive")})
      .precision(PrecisionClass::Accumulated);
}

SampleInput small(const Shape& shape) { return {shape, -1, 1}; }

}  // namespace

NamedAttributes fused::epilogue_attributes(const Activation& activation, const Dims& shape, const Axes& order) {
  NamedAttributes attributes = activation_attributes(activation);
  attributes.insert(attributes.end(), {{"shape", shape}, {"order", order}});
  return attributes;
}

NamedAttributes fused::activation_attributes(const Activation& activation) {
  return {{"activation", static_cast<int>(activation.kind)},
          {"low", double{activation.low}},
          {"high", double{activation.high}}};
}

Var fused::activated(const Var& x, const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::None: break;
    case Activation::Kind::Clamp:
      return invoke(ops::clip, {x}, {{"low", double{activation.low}}, {"high", double{activation.high}}});
    case Activation::Kind::LeakyRelu: return invoke(ops::leaky_relu, {x}, {{"alpha", double{activation.low}}});
    case Activation::Kind::Sigmoid: return invoke(ops::sigmoid, {x});
    case Activation::Kind::Tanh: return invoke(ops::tanh, {x});
    case Activation::Kind::Swish: return invoke(ops::swish, {x});
    case Activation::Kind::HardSwish: return invoke(ops::hard_swish, {x});
    case Activation::Kind::GeluErf: return invoke(ops::gelu_erf, {x});
    case Activation::Kind::GeluTanh: return invoke(ops::gelu_tanh, {x});
  }
  return x;
}

Activation fused::activation_of(const Attributes& attributes) {
  return {static_cast<Activation::Kind>(attributes.integer("activation")), static_cast<float>(attributes.number("low")),
          static_cast<float>(attributes.number("high"))};
}

void declare_fused(Registry& registry) {
  fused::declare_attention(registry);
  cached_attention::declare(registry);
  choose_token::declare(registry);
  fused_integer::declare(registry);
  projection::declare(registry);
  scaled_matmul::declare(registry);
  using fused::epilogue_attributes;
  const Activation relu = Activation::clamp(0, Activation::kInfinity);
  const SampleInput column = small({16});

  OpDecl& matmul = declare_with_epilogue(registry, ops::fused_matmul, ops::matrix_product, "fused_matmul")
                       .composite(fused_matmul)
                       .sample({small({3, 5, 24}), small({3, 24, 16})}, epilogue_attributes({}, {3, 5, 16}, {0, 1, 2}))
                       .sample({small({6, 24}), small({24, 16}), column, std::nullopt, std::nullopt, small({2, 16, 3})},
                               epilogue_attributes(relu, {2, 16, 3}, {0, 2, 1}));
  for (int kind = 0; kind <= static_cast<int>(Activation::Kind::GeluTanh); ++kind) {
    matmul.sample({small({5, 24}), small({24, 16}), column, column, column},
                  epilogue_attributes({static_cast<Activation::Kind>(kind), 0.25, 1}, {5, 16}, {0, 1}));
  }

  NamedAttributes depthwise = epilogue_attributes(relu, {2, 16, 3, 4}, {0, 2, 3, 1});
  depthwise.insert(depthwise.end(), {{"groups", 16}, {"strides", 2}, {"pads_before", 1}});
  OpDecl& conv = declare_with_epilogue(registry, ops::fused_conv, ops::convolution, "fused_conv");
  conv.input_specs.push_back(optional("gate"));
  conv.composite(fused_conv)
      .sample({small({3, 21, 5, 7}), small({16, 21, 1, 1}), column, std::nullopt, std::nullopt, std::nullopt,
               small({3, 21, 1, 1})},
              epilogue_attributes({}, {3, 16, 5, 7}, {0, 2, 3, 1}))
      .sample({small({2, 8, 6, 7}), small({16, 8, 3, 3}), column, std::nullopt, std::nullopt, small({2, 16, 4, 5})},
              epilogue_attributes(relu, {2, 16, 4, 5}, {0, 2, 3, 1}))
      .sample({small({2, 16, 7, 8}), small({16, 1, 3, 3}), column}, depthwise);
  OpDecl& conv_mean = declare_with_epilogue(registry, ops::fused_conv_mean, ops::convolution, "fused_conv_mean");
  conv_mean.input_specs = conv.input_specs;
  conv_mean.composite(fused_conv_mean).sample({small({2, 16, 7, 8}), small({16, 1, 3, 3}), column}, depthwise);

  registry.declare_internal(ops::fused_norm, "fused_norm", "Layer or RMS norm, whose gain and bias are one row each.")
      .inputs({"x", optional("gain"), optional("bias")})
      .attributes({attr::integer("axis"), attr::number("epsilon", 1e-5), attr::flag("centres")})
      .composite(fused_norm)
      .sample({small({5, 16}), column, column}, {{"axis", 1}, {"centres", true}})
      .sample({small({3, 5, 16})}, {{"axis", 1}});

  const SampleInput indices{{7, 2}, 0, 5, DType::Int64};
  registry
      .declare_internal(ops::fused_interpolation, "fused_interpolation", "weighted_take along an axis and the next.")
      .inputs({"x", {"indices", TypeSet::Integer}, "weights", {"next_indices", TypeSet::Integer}, "next_weights"})
      .attributes({attr::integer("axis")})
      .composite(fused_interpolation)
      .sample({small({2, 5, 6, 3}), indices, small({7, 2}), indices, small({7, 2})}, {{"axis", 1}});
}

}  // namespace ndg::core

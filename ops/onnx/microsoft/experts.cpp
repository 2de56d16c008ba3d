// Mixtures of experts (MoE): a router sends each token through a few of many feed-forward layers.
#include "ops/core/quantized.h"
#include "ops/onnx/matmul.h"
#include "ops/onnx/microsoft/microsoft.h"

namespace ndg::core::onnx {
namespace {

struct Routes {
  Var experts;  // Both are [tokens, k].
  Var weights;
};

// Phi-3.5's router weighs each choice only against the experts whose scores are close to it.
Routes sparse_mixer(Var logits, const Call& call) {
  require(call.size("k") == 2, "attribute 'k': expected 2 with the sparse mixer, got {}", call.size("k"));
  Vars experts;
  Vars weights;
  for (int round = 0; round < 2; ++round) {
    experts.push_back(reduce("argmax", logits, {1}, true));
    const Var rivals = compute("rivals", {logits, reduce("reduce_max", logits, {1}, true)}, [](Terms& t) {
      return select((t[1] - t[0]) / max(abs(t[0]), t[1]) > 0.02, 0, exp(t[0] - t[1]));
    });
    weights.push_back(invoke(ops::reciprocal, {reduce("reduce_sum", rivals, {1}, true)}));
    logits = select(invoke("equals", {experts.back(), count_to(logits.builder(), logits.size(1))}),
                    number_like(logits, Scalar::lowest(logits.dtype())), logits);
  }
  return {concat(experts, 1), concat(weights, 1)};
}

// `given` weights stand in for the softmax of the logits.
Routes route(const Var& logits, const Var& given, const Call& call) {
  if (call.flag("use_sparse_mixer")) return sparse_mixer(widened(logits), call);
  const Var experts = invoke(ops::argsort, {logits}, {{"descending", true}, {"count", call.get("k")}});
  const Var weights = invoke(
      "take_along_axis", {given ? widened(given) : invoke(ops::softmax, {widened(logits)}), experts}, {{"axis", 1}});
  return {experts, call.flag("normalize_routing_weights")
                       ? invoke("divide_no_nan", {weights, reduce("reduce_sum", weights, {1}, true)})
                       : weights};
}

Var swiglu(Var gate, Var up, const Call& call) {
  const double limit = call.has("swiglu_limit") ? call.number("swiglu_limit") : std::numeric_limits<double>::infinity();
  const bool limits_later = call.flag("swiglu_limit_after_activation");
  if (!limits_later) gate = with_scalar("scalar_min", gate, limit);
  gate = gate * invoke(ops::sigmoid, {gate * call.scalar("activation_alpha")});
  up = invoke(ops::clip, {up}, {{"low", -limit}, {"high", limit}}) + call.scalar("activation_beta");
  return (limits_later ? with_scalar("scalar_min", gate, limit) : gate) * up;
}

// A fused first layer gives the gate and what it multiplies, in turns or one after the other.
Var activated(Var gate, Var up, const Call& call) {
  enum : size_t { Identity, Relu, SquaredRelu, Silu, Gelu, Geglu, Swiglu };
  const size_t kind = call.choice("activation_type", {"identity", "relu", "relu2", "silu", "gelu", "geglu", "swiglu"});
  if (kind >= Geglu && !up) {
    const bool in_turns = call.integer("swiglu_fusion") != 2;
    const Dim half = gate.size(1) / 2;
    up = narrow(gate, 1, in_turns ? 1 : half, half, in_turns ? 2 : 1);
    gate = narrow(gate, 1, 0, half, in_turns ? 2 : 1);
  }
  if (kind == Swiglu) return swiglu(gate, up, call);
  constexpr std::array kFunctions = {"identity", "relu", "relu", "swish", "precise_gelu", "precise_gelu"};
  const Var result = invoke(kFunctions.at(kind), {gate});
  if (kind == SquaredRelu) return result * result;
  return up ? result * up : result;
}

// layer(number, rows, expert) applies one of the three layers of an expert, and is absent if the model has no third.
template <typename Layer>
Var mix(const Inputs& x, const Call& call, const Var& given_weights, const Layer& layer) {
  call.expect_rank_from(0, 2);
  call.expect_rank(2, 3);
  const Var tokens = with_axes_merged(widened(x[0]), 0, x[0].rank() - 1);
  call.expect_shape(1, {tokens.size(0), x[2].size(0)});
  const Routes routes = route(x[1], given_weights, call);
  const Dims shape = joined(routes.experts.shape(), {tokens.size(1)});
  const Var results =
      by_groups(with_axes_merged(broadcast_to(expand(tokens, 1), shape), 0, 2), flat(routes.experts), x[2].size(0),
                [&](const Var& rows, const Var& expert) {
                  return layer(1, activated(layer(0, rows, expert), layer(2, rows, expert), call), expert);
                });
  return cast(reshape(reduce("reduce_sum", reshape(results, shape) * expand(routes.weights, 2), {1}), x[0].shape()),
              x[0].dtype());
}

Var with_bias(const Var& sums, const Var& biases, const Var& expert) {
  return biases ? sums + take(biases, expert, 0) : sums;
}

Var mixture(const Inputs& x, const Call& call) {
  return mix(x, call, {}, [&](size_t number, const Var& rows, const Var& expert) {
    const Var weights = x[2 + 2 * number];
    return weights ? with_bias(matmul(rows, transpose_matrices(widened(take(weights, expert, 0)))), x[3 + 2 * number],
                               expert)
                   : Var();
  });
}

// A scale serves a whole row of weights, or a block of one. Zero points are packed as the weights are.
Var quantized_mixture(const Inputs& x, const Call& call) {
  constexpr size_t kZeroPoints = 11;
  constexpr size_t kRouterWeights = 14;
  call.choice("quant_type", {"int"});
  expect_absent(call, {15, 16, 17, 18, 19, 20});
  if (call.integer("weights_prepacked") == 1) expect_defaults(call, {"weights_prepacked"});
  return mix(x, call, x[kRouterWeights], [&](size_t number, const Var& rows, const Var& expert) {
    const size_t first = 2 + 3 * number;
    if (!x[first]) return Var();
    call.expect_rank(first, 3);
    require(static_cast<bool>(x[first + 1]), "{} is missing", call.input_name(first + 1));
    const std::string own_bits = fmt::format("fc{}_expert_weight_bits", number + 1);
    const int64_t bits = call.integer(call.has(own_bits) ? own_bits : "expert_weight_bits");
    require(bits == 2 || bits == 4 || bits == 8, "attribute 'expert_weight_bits': expected 2, 4 or 8, got {}", bits);
    const Var scales = reshape(take(x[first + 1], expert, 0), {x[first].size(1), -1});
    Var zero_points = full(x.builder, {DType::UInt8, scales.shape()}, 1 << (bits - 1));
    if (const Var packed = x[kZeroPoints + number])
      zero_points =
          reshape(narrow(unpacked_codes(take(packed, expert, 0), bits), -1, 0, scales.size(packed.rank() == 2 ? 0 : 1)),
                  scales.shape());
    return with_bias(
        invoke(ops::quantized_matmul, {rows, take(x[first], expert, 0), {}, zero_points, scales},
               {{"bits", bits}, {"block_size", divide_up(rows.size(1), scales.size(1))}, {"transpose_b", true}}),
        x[first + 2], expert);
  });
}

}  // namespace

void declare_contrib_experts(Registry& registry) {
  const std::initializer_list<AttributeSpec> mixing = {attr::integer("k", 1),
                                                       attr::flag("normalize_routing_weights"),
                                                       attr::flag("use_sparse_mixer"),
                                                       attr::text("activation_type", "relu"),
                                                       attr::number("activation_alpha", 1),
                                                       attr::number("activation_beta", 0),
                                                       attr::integer("swiglu_fusion", 0),
                                                       attr::number("swiglu_limit").optional(),
                                                       attr::flag("swiglu_limit_after_activation")};
  const NamedAttributes gated = {
      {"k", 2}, {"activation_type", "swiglu"}, {"swiglu_fusion", 1}, {"normalize_routing_weights", true}};
  const SampleInput tokens = floats({5, 8}, -1, 1);
  const SampleInput logits = floats({5, 3});
  declare_contrib(registry, "MoE", "For each token, the weighted sum of the k experts that its router prefers.",
                  "input router_probs fc1_experts_weights fc1_experts_bias? fc2_experts_weights fc2_experts_bias? "
                  "fc3_experts_weights? fc3_experts_bias?",
                  mixing)
      .composite(mixture)
      .sample(
          {tokens, logits, floats({3, 12, 8}, -1, 1), floats({3, 12}, -1, 1), floats({3, 8, 6}, -1, 1), floats({3, 8})},
          gated);
  declare_contrib(registry, "QMoE", "MoE with weights of 2, 4 or 8 bits.",
                  "input router_probs fc1_experts_weights fc1_scales? fc1_experts_bias? fc2_experts_weights "
                  "fc2_scales? fc2_experts_bias? fc3_experts_weights? "
                  "fc3_scales? fc3_experts_bias? fc1_zero_points? fc2_zero_points? fc3_zero_points? router_weights? "
                  "fc1_global_scale? fc2_global_scale? "
                  "fc1_act_scale? fc2_act_scale? fc1_act_block_scale? fc2_act_block_scale?",
                  mixing)
      .attributes({attr::integer("expert_weight_bits", 4), attr::integer("fc1_expert_weight_bits").optional(),
                   attr::integer("fc2_expert_weight_bits").optional(),
                   attr::integer("fc3_expert_weight_bits").optional(), attr::integer("block_size").optional(),
                   attr::text("quant_type", "int"), attr::integer("weights_prepacked", -1),
                   attr::integer("accuracy_level", 0)})
      .composite(quantized_mixture)
      .sample({tokens, logits, uint8s({3, 12, 4}), floats({3, 12}, 0.05, 0.1), std::nullopt, uint8s({3, 8, 3}),
               floats({3, 8}, 0.05, 0.1)},
              gated);
}

}  // namespace ndg::core::onnx

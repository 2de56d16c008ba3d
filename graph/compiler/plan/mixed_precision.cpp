#include "graph/compiler/plan/mixed_precision.h"

#include <ranges>

#include "graph/compiler/plan/planner.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/core/fused/attention.h"
#include "ops/core/fused/cached_attention.h"
#include "ops/core/fused/fused.h"
#include "ops/core/fused/integer.h"
#include "ops/core/fused/projection.h"
#include "ops/core/fused/scaled_matmul.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

// A shallower matmul gains nothing from tensor cores, and is often of positions and frequencies.
constexpr int64_t kMinDepth = 8;

bool keeps_dtype(const Node& node) {
  return node.kind == Node::Kind::Op && node.op->traits.precision == PrecisionClass::OfInput;
}

ValueId bias_of(const Node& node) {
  const bool may_have_one = node.is(ops::fused_matmul) || node.is(ops::fused_conv) || node.is(ops::fused_conv_mean);
  return may_have_one && node.inputs.size() > fused::Bias ? node.inputs[fused::Bias] : kAbsent;
}

// Returns the inputs that the tensor cores read, if the node is a fused op that gains from a half type.
ValueIds half_inputs(const Graph& graph, const Node& node, SizeBinding sizes) {
  const ValueIds& inputs = node.inputs;
  if (node.is(ops::fused_attention)) return {inputs[fused::Queries], inputs[fused::Keys], inputs[fused::Values]};
  if (node.is(ops::fused_attention_gradient))
    return {inputs[fused::Queries], inputs[fused::Keys], inputs[fused::Values], inputs[fused::ResultGradient]};
  if (node.is(ops::cached_attention))
    return {inputs[cached_attention::Queries], inputs[cached_attention::Keys], inputs[cached_attention::Values]};
  if (node.is(ops::fused_projection)) return {inputs[projection::X], inputs[projection::Residual]};
  if (node.is(ops::convolution_input_gradient)) return {inputs[1], inputs[2]};
  if (node.is(ops::convolution_weights_gradient)) return {inputs[0], inputs[2]};
  if (node.is(ops::max_pool_gradient)) return inputs;
  if (node.is(ops::fused_scaled_matmul)) return {inputs[scaled_matmul::X], inputs[scaled_matmul::Residual]};
  if (node.is(ops::fused_integer_matmul) || node.is(ops::fused_integer_conv)) {
    // The operands of the steps are vectors, but for the residuals.
    ValueIds arrays;
    std::ranges::copy_if(node.uses(), std::back_inserter(arrays),
                         [&](ValueId id) { return graph.values[id].shape->size() > 1; });
    return arrays;
  }
  const bool gains =
      node.is(ops::fused_conv) || node.is(ops::fused_conv_mean) ||
      (node.is(ops::fused_matmul) && bound(*graph.values[inputs[fused::X]].shape, sizes).back() >= kMinDepth);
  if (!gains) return {};
  return {inputs[fused::X], inputs[fused::Weights],
          inputs.size() > fused::Residual ? inputs[fused::Residual] : kAbsent};
}

// Joining halves in float32 would keep no more of them.
void add_joined_halves(const Graph& graph, std::vector<bool>& is_half_value) {
  const auto is_half_already = [&](ValueId id) -> bool { return is_half_value[id]; };
  for (const Node& node : graph.nodes) {
    if (keeps_dtype(node) ? is_half_already(node.inputs[0])
                          : node.is(ops::concat) && std::ranges::all_of(node.inputs, is_half_already))
      is_half_value[node.outputs[0]] = true;
  }
}

// A gradient that one loop makes of half values, for another that writes a half value, is kept as they are. That is
// what passes along the skip connections of a residual network.
void add_gradients_between_halves(const Graph& graph, std::vector<bool>& is_half_value) {
  const auto is_gradient_loop = [](const Node& node) { return is_pure_loop(node) && is_from_gradient(node); };
  const auto has_half_like = [&](const ValueIds& ids, ValueId like) {
    return std::ranges::any_of(ids, [&](ValueId id) {
      return id != kAbsent && is_half_value[id] && always_equal(*graph.values[id].shape, *graph.values[like].shape);
    });
  };
  std::vector<bool> leads_to_half(graph.values.size());
  for (const Node& node : graph.nodes | std::views::filter(is_gradient_loop)) {
    for (const ValueId used : node.uses())
      leads_to_half[used] = leads_to_half[used] || has_half_like(node.outputs, used);
  }
  for (const ValueId output : graph.outputs) leads_to_half[output] = false;
  for (const Node& node : graph.nodes | std::views::filter(is_gradient_loop)) {
    for (const ValueId output : node.outputs) {
      if (leads_to_half[output] && graph.values[output].dtype == DType::Float32 && has_half_like(node.uses(), output))
        is_half_value[output] = true;
    }
  }
}

// The matmul that gives a weight's gradient stores its float32 totals, which saves a copy and a rounding.
void widen_gradients_of_weights(const Graph& graph, std::vector<bool>& is_half_value) {
  std::vector<bool> is_result(graph.values.size());
  for (const ValueId output : graph.outputs) is_result[output] = true;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.outputs.empty() || !is_result[node.outputs[0]]) continue;
    if (node.is_view()) is_result[node.inputs[0]] = true;
    const bool is_plain_product = node.is(ops::fused_matmul) && node.uses().size() == 2;
    if (is_plain_product && is_from_gradient(node)) is_half_value[node.outputs[0]] = false;
  }
}

Expr saturated(const Expr& x) {
  constexpr double kMaxFloat16 = 65504;
  // The second term passes an infinity on, and is otherwise lost in the rounding. It costs less than a choice.
  return clamp(x, -kMaxFloat16, kMaxFloat16) + x * 0x1p-126;
}

}  // namespace

Program identity_program(DType dtype) {
  Formula formula;
  return formula.finish({formula.input(0, dtype)});
}

std::vector<bool> find_half_values(const Graph& graph, SizeBinding sizes) {
  std::vector<bool> is_wanted(graph.values.size());
  std::vector<bool> is_half_value(graph.values.size());
  std::vector<bool> is_bias(graph.values.size());
  const auto mark = [&](std::vector<bool>& marks, const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (id != kAbsent && graph.values[id].dtype == DType::Float32) marks[id] = true;
    }
  };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (const ValueIds inputs = half_inputs(graph, node, sizes); !inputs.empty()) {
      // A KV cache and attention's statistics, which come after the result, keep their own dtypes.
      mark(is_half_value, node.is(ops::fused_attention_gradient) ? node.outputs : ValueIds{node.outputs.front()});
      if (node.is(ops::fused_conv_mean)) is_half_value[node.outputs[1]] = is_wanted[node.outputs[1]];
      mark(is_wanted, inputs);
      mark(is_bias, {bias_of(node)});
      continue;
    }
    const bool joins = node.is(ops::concat);
    for (const ValueId output : node.outputs) {
      if (!is_wanted[output]) continue;
      is_half_value[output] = is_pure_loop(node) || joins;
      if (joins || keeps_dtype(node)) mark(is_wanted, node.inputs);
    }
  }
  add_joined_halves(graph, is_half_value);
  add_gradients_between_halves(graph, is_half_value);
  widen_gradients_of_weights(graph, is_half_value);
  for (const ValueId input : graph.inputs) is_half_value[input] = is_wanted[input] || is_bias[input];
  return is_half_value;
}

Program without_saturation(const Program& program, const std::function<DType(size_t output)>& stored) {
  Formula formula;
  formula.reduce_over(program.reduced_axes);
  const std::vector<Expr> values = formula.copy(program, std::bind_front(&Formula::input, &formula));
  Exprs results;
  for (const int output : program.outputs) results.push_back(cast(values[output], stored(results.size())));
  return formula.finish(results);
}

Program for_stored_types(const Program& program, const Values& inputs, const Values& outputs) {
  const auto differs = [&](const Instruction& each) {
    return each.primitive == Primitive::Input && each.dtype != inputs[each.immediate].dense().dtype();
  };
  const auto written = [&](int output) { return program.instructions[output].dtype; };
  const auto stored = [](const Value& array) { return array.dense().dtype(); };
  if (std::ranges::none_of(program.instructions, differs) &&
      std::ranges::equal(program.outputs, outputs, {}, written, stored))
    return program;
  Formula formula;
  formula.reduce_over(program.reduced_axes);
  const std::vector<Expr> values =
      formula.copy(program, [&](size_t index, DType) { return formula.input(index, stored(inputs[index])); });
  Exprs results;
  for (const Value& output : outputs) {
    const Expr& value = values[program.outputs[results.size()]];
    const bool rounds_to_half = value.dtype() == DType::Float32 && stored(output) == DType::Float16;
    results.push_back(cast(rounds_to_half ? saturated(value) : value, stored(output)));
  }
  return formula.finish(results);
}

}  // namespace ndg::core

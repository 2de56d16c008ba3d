#include "graph/compiler/plan/mixed_precision.h"

#include <ranges>

#include "graph/compiler/plan/planner.h"
#include "ops/core/fused.h"

namespace ndg::core {
namespace {

// A shallower product gains nothing from tensor cores, and is often of positions and frequencies.
constexpr int64_t kMinDepth = 8;

// None, unless the node is a layer that gains from a half type.
ValueIds narrow_inputs(const Graph& graph, const Node& node, SizeBinding sizes) {
  const ValueIds& inputs = node.inputs;
  if (node.op == &layers::attention()) return {inputs[0], inputs[1], inputs[2]};
  const bool gains = node.op == &layers::convolution() ||
                     (node.op == &layers::dense() && bound(*graph.values[inputs[0]].shape, sizes).back() >= kMinDepth);
  return gains ? ValueIds{inputs[layers::X], inputs[layers::Weights], inputs[layers::Residual]} : ValueIds();
}

Expr saturated(const Expr& x) {
  constexpr double kMaxFloat16 = 65504;
  return select(abs(x) < std::numeric_limits<double>::infinity(), clamp(x, -kMaxFloat16, kMaxFloat16), x);
}

}  // namespace

bool keeps_stored_type(const OpDecl& op) {
  return op.behaviour == Behaviour::View || op.name == "contiguous" || op.name == "take" || op.name == "max_pool" ||
         op.name == "average_pool";
}

std::vector<bool> find_narrow_values(const Graph& graph, SizeBinding sizes) {
  std::vector<bool> is_wanted(graph.values.size());
  std::vector<bool> is_narrow(graph.values.size());
  const auto mark = [&](std::vector<bool>& marks, const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (id != kAbsent && graph.values[id].dtype == DType::Float32) marks[id] = true;
    }
  };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool is_op = node.kind == Node::Kind::Op;
    if (const ValueIds inputs = is_op ? narrow_inputs(graph, node, sizes) : ValueIds(); !inputs.empty()) {
      mark(is_narrow, node.outputs);
      mark(is_wanted, inputs);
      continue;
    }
    const bool joins = is_op && node.op->name == "concat";
    for (const ValueId output : node.outputs) {
      if (!is_wanted[output]) continue;
      is_narrow[output] = is_pure_loop(node) || joins;
      if (joins || (is_op && keeps_stored_type(*node.op))) mark(is_wanted, node.inputs);
    }
  }
  return is_narrow;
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
    const bool narrows = value.dtype() == DType::Float32 && stored(output) == DType::Float16;
    results.push_back(cast(narrows ? saturated(value) : value, stored(output)));
  }
  return formula.finish(results);
}

}  // namespace ndg::core

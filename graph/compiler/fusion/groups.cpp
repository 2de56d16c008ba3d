#include "graph/compiler/fusion/groups.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/compiler/exactness.h"
#include "ir/op_decl.h"
#include "loops/simplify.h"
#include "ops/autodiff/gradient_ops.h"

namespace ndg::core::fusion {
namespace {

template <typename ShapeOf>
Call call_of(const Graph& graph, const Node& node, Attributes attributes, const ShapeOf& shape_of) {
  InputTypes types;
  for (ValueId input : node.inputs) {
    types.emplace_back();
    if (input != kAbsent)
      types.back() = Type{graph.values[input].dtype.value(), shape_of(graph.values[input].shape.value())};
  }
  return {*node.op, std::move(types), std::move(attributes)};
}

// A loop holds half types as float32. It rounds those that it compares, and those that it also stores, so that the
// readers inside it and outside see one number.
std::vector<bool> find_rounded_values(const Graph& region) {
  if (!has_half_values(region)) return std::vector<bool>(region.values.size());
  std::vector<bool> is_rounded = find_sensitive_values(region, Sensitivity::Jumps);
  for (const Node& node : region.nodes) {
    for (const ValueId used : node.uses())
      is_rounded[used] = is_rounded[used] || std::ranges::count(region.outputs, used) > 0;
  }
  return is_rounded;
}

Expr rounded(const Expr& x) { return is_half(x.dtype()) ? cast(cast(x, DType::Float32), x.dtype()) : x; }

}  // namespace

std::optional<Loop> fusable_loop(const Graph& graph, const Node& node) {
  const auto is_typed = [&](ValueId id) { return graph.values[id].is_typed(); };
  if (node.kind != Node::Kind::Op || !node.op->is_expression() || node.op->behaviour != Behaviour::Pure ||
      !node.attribute_inputs.empty() || !std::ranges::all_of(node.uses(), is_typed)) {
    return std::nullopt;
  }
  return trace_expression(call_of(graph, node, node.attributes, std::identity()));
}

Loops loops_of(const Graph& graph) {
  Loops loops;
  for (const Node& node : graph.nodes) loops.push_back(fusable_loop(graph, node));
  return loops;
}

bool maps_one_value(const Graph& graph, const Node& node) {
  return !node.inputs.empty() && node.inputs[0] != kAbsent && node.outputs.size() == 1 &&
         std::ranges::count(node.inputs, node.inputs[0]) == std::ssize(node.inputs) &&
         always_equal(*graph.values[node.inputs[0]].shape, *graph.values[node.outputs[0]].shape);
}

bool are_trailing(AxisSet axes, size_t rank) {
  return axes == (AxisSet().set() >> (kMaxRank - axes.count())) << (rank - axes.count());
}

Node fused_node(const Graph& graph, const Group& group) {
  const Node& last = graph.nodes[group.nodes.front()];
  auto region = std::make_shared<Graph>();
  ValueIds captures;
  std::unordered_map<ValueId, ValueId> inner = {{kAbsent, kAbsent}};
  const auto add = [&](ValueId outer, ValueInfo::Role role) {
    return inner[outer] = region->add_value(
               {.role = role, .dtype = graph.values[outer].dtype, .shape = graph.values[outer].shape});
  };
  for (const size_t index : std::views::reverse(group.nodes)) {
    Node& node = region->nodes.emplace_back(graph.nodes[index]);
    for (ValueId& input : node.inputs) {
      if (!inner.contains(input)) {
        captures.push_back(input);
        region->inputs.push_back(add(input, ValueInfo::Role::Input));
      }
      input = inner[input];
    }
    for (ValueId& output : node.outputs) output = add(output, ValueInfo::Role::Computed);
  }
  for (const ValueId output : group.outputs) region->outputs.push_back(inner[output]);
  return {.kind = Node::Kind::Fused,
          .name = last.name,
          .outputs = group.outputs,
          .regions = {{std::move(region), captures}},
          .source_op = last.source_op};
}

Loop trace_region(const Graph& region, std::optional<SizeBinding> sizes) {
  Formula formula;
  Loop loop;
  std::vector<std::optional<Expr>> computed(region.values.size());
  const std::vector<bool> is_rounded = find_rounded_values(region);
  const auto shape_of = [&](const Dims& shape) { return sizes ? bound(shape, *sizes) : shape; };
  for (const Node& node : region.nodes) {
    const Call call = call_of(region, node, sizes ? node.attributes.bound(*sizes) : node.attributes, shape_of);
    Terms terms(formula, call, [&](size_t input) {
      const ValueId id = node.inputs[input];
      if (const std::optional<Expr>& known = computed[id]) return *known;
      return formula.input(std::ranges::find(region.inputs, id) - region.inputs.begin(), call.input(input).dtype);
    });
    const Exprs results = std::get<ExpressionBody>(node.op->body).write(terms, call);
    // A function of a reduction's result is computed in that reduction's loop, though it may lack some of its axes.
    const bool follows = maps_one_value(region, node) && computed[node.inputs[0]];
    if (!follows) loop.shape = broadcast(loop.shape, terms.shape());
    for (size_t i = 0; i < node.outputs.size(); ++i)
      computed[node.outputs[i]] = is_rounded[node.outputs[i]] ? rounded(results[i]) : results[i];
  }
  Exprs outputs;
  for (const ValueId output : region.outputs) {
    outputs.push_back(computed[output].value());
    loop.outputs.push_back({*region.values[output].dtype, shape_of(*region.values[output].shape)});
  }
  loop.program = formula.finish(outputs);
  // The gradients of a norm's inputs each repeat its sums over the row.
  if (loop.program.uses(Domain::Reduction) && std::ranges::any_of(region.nodes, is_from_gradient))
    loop.program = without_repeats(loop.program);
  return loop;
}

bool keeps_shapes(const Loop& loop) {
  Dims kept;
  Dims dropped;
  for (size_t axis = 0; axis < loop.shape.size(); ++axis) {
    kept.push_back(loop.program.reduced_axes[axis] ? 1 : loop.shape[axis]);
    if (!loop.program.reduced_axes[axis]) dropped.push_back(loop.shape[axis]);
  }
  const std::vector<bool> is_row_value = loop.program.row_values();
  return std::ranges::equal(loop.program.outputs, loop.outputs, [&](int output, const Type& type) {
    return is_row_value[output] ? type.shape == kept || type.shape == dropped : type.shape == loop.shape;
  });
}

}  // namespace ndg::core::fusion

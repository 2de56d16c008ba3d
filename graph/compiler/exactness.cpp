#include "graph/compiler/exactness.h"

#include <algorithm>
#include <ranges>

#include "graph/compiler/fusion/groups.h"
#include "ir/op_decl.h"
#include "loops/jumps.h"
#include "ops/core/handles.h"

namespace ndg::core {
namespace {

bool holds_floats(const Graph& graph, ValueId id) {
  return id != kAbsent && is_floating(graph.values[id].dtype.value_or(DType::Float32));
}

void mark_poles(const Program& program, const Node& node, std::vector<bool>& marks) {
  using enum Primitive;
  for (const Instruction& each : program.instructions) {
    if (std::ranges::count(std::array{Divide, Sqrt, Log, Power}, each.primitive) == 0) continue;
    const Instruction& argument = program.instructions[each.sources[each.primitive == Divide ? 1 : 0]];
    if (argument.primitive == Input) marks[node.inputs[argument.immediate]] = true;
  }
}

// A quantised graph was made to bear far more rounding than any pattern adds.
bool quantizes_float32(const Graph& graph, const Node& node) {
  return (node.is(ops::quantize_elements) || node.is(ops::quantize_dynamically)) &&
         graph.values[node.inputs[0]].dtype == DType::Float32;
}

bool accumulates(const Graph& graph, const Node& node) {
  if (node.kind != Node::Kind::Op) return false;
  if (node.op->traits.precision == PrecisionClass::Accumulated) return true;
  const std::optional<Loop> loop = fusion::fusable_loop(graph, node);
  return loop && loop->program.uses(Primitive::Sum);
}

}  // namespace

std::vector<bool> find_sensitive_values(const Graph& graph, Sensitivity sensitivity) {
  std::vector<bool> marks(graph.values.size());
  const auto is_float = [&](ValueId id) { return holds_floats(graph, id); };
  for (const Node& node : graph.nodes) {
    if (node.kind != Node::Kind::Op || std::ranges::none_of(node.inputs, is_float)) continue;
    if (sensitivity == Sensitivity::Jumps && quantizes_float32(graph, node)) continue;
    const std::optional<Loop> loop = fusion::fusable_loop(graph, node);
    if (loop && sensitivity == Sensitivity::JumpsAndPoles) mark_poles(loop->program, node, marks);
    if (loop ? !jumps(loop->program) : std::ranges::all_of(node.outputs, is_float)) continue;
    for (const ValueId input : node.inputs | std::views::filter(is_float)) marks[input] = true;
  }
  return with_sources(graph, std::move(marks));
}

std::vector<bool> with_sources(const Graph& graph, std::vector<bool> marks) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ValueId output) { return marks[output]; }) || accumulates(graph, node))
      continue;
    for (const ValueId used : node.uses()) marks[used] = marks[used] || holds_floats(graph, used);
  }
  return marks;
}

bool has_half_values(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const ValueInfo& info) { return info.dtype && is_half(*info.dtype); });
}

}  // namespace ndg::core

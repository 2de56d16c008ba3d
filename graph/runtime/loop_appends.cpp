#include "graph/runtime/loop_appends.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/read_counts.h"
#include "ops/dialects.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

bool joins_along_axis(const Node& node) {
  return node.kind == Node::Kind::Op && node.op->is_variadic() && node.op->has_attribute("axis") &&
         node.attribute_inputs.empty() && !node.inputs.empty() && node.outputs.size() == 1;
}

// A region has not been traced yet, so it may have a dialect's op that is nothing but a concat.
bool is_concat(const Node& node) try {
  if (node.is(ops::concat)) return node.attributes.size("axis").is_fixed();
  if (!is_of_dialect(*node.op)) return false;
  const int64_t axis = node.attributes.integer("axis");
  if (axis < -kMaxRank || axis >= kMaxRank) return false;
  Builder builder;
  const Type type{DType::Float32, Dims(axis < 0 ? -axis : axis + 1, 1)};
  const Graph traced =
      builder.finish(builder.call(*node.op, {builder.input(type), builder.input(type)}, node.attributes));
  return traced.nodes.size() == 1 && traced.nodes[0].is(ops::concat) && traced.nodes[0].inputs == traced.inputs &&
         traced.nodes[0].attributes.integer("axis") == axis;
} catch (const Error&) {
  return false;
}

}  // namespace

LoopAppends::LoopAppends(const Node& loop, const RunOptions& options) : options_(options) {
  const Graph& body = *loop.regions[0].graph;
  if (!options.optimize || std::ranges::none_of(body.nodes, joins_along_axis)) return;
  const std::vector<int> reads = count_reads(body);
  const Graph* condition = loop.regions.size() > 1 ? &*loop.regions[1].graph : nullptr;
  const std::vector<int> tests = condition != nullptr ? count_reads(*condition) : std::vector<int>();
  for (const Node& node : body.nodes) {
    if (!joins_along_axis(node)) continue;
    const size_t position = std::ranges::find(body.inputs, node.inputs[0]) - body.inputs.begin();
    if (position >= loop.carried || body.outputs[position] != node.outputs[0]) continue;
    const bool is_tested = condition != nullptr && tests[condition->inputs[position]] > 0;
    if (reads[node.inputs[0]] == 1 && reads[node.outputs[0]] == 1 && !is_tested && is_concat(node))
      appended_.push_back({position, node.attributes.integer("axis")});
  }
}

void LoopAppends::set_aside(Values& carried) {
  for (auto& [position, axis, parts] : appended_) {
    if (!carried[position].is_dense()) continue;
    const NDArray part = parts.emplace_back(carried[position]).dense();
    Shape shape = part.shape();
    shape[checked_axis(axis, part.rank())] = 0;
    carried[position] = NDArray(part.dtype(), shape, part.home());
  }
}

void LoopAppends::put_back(Values& carried) const {
  for (const auto& [position, axis, parts] : appended_) {
    if (parts.empty()) continue;
    const OpDecl& concat = declaration_of(ops::concat);
    Values all = parts;
    all.push_back(carried[position]);
    carried[position] = run_op(concat, all, Attributes(concat.attribute_specs, {{"axis", axis}}), options_).front();
  }
}

}  // namespace ndg::core

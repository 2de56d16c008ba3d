#include "graph/fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/op_decl.h"

namespace ndg::core {
namespace {

constexpr size_t kMostNodesInGroup = 64;
constexpr int kUnread = -1;
constexpr int kReadOutsideOneGroup = -2;

// What a node's loop runs over.
struct Extent {
  Dims shape;
  AxisSet reduced{};
};

struct Group {
  Extent extent;
  std::vector<size_t> nodes;  // Last first.
};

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

std::optional<Loop> fusable_loop(const Graph& graph, const Node& node) {
  const auto is_typed = [&](ValueId id) { return graph.values[id].is_typed(); };
  if (node.kind != Node::Kind::Op || !node.op->is_expression() || node.op->behaviour != Behaviour::Pure ||
      !node.attribute_inputs.empty() || !std::ranges::all_of(node.uses(), is_typed)) {
    return std::nullopt;
  }
  return trace_expression(call_of(graph, node, node.attributes, std::identity()));
}

bool maps_one_value(const Graph& graph, const Node& node) {
  return !node.inputs.empty() && node.inputs[0] != kAbsent && node.outputs.size() == 1 &&
         std::ranges::count(node.inputs, node.inputs[0]) == std::ssize(node.inputs) &&
         always_equal(*graph.values[node.inputs[0]].shape, *graph.values[node.outputs[0]].shape);
}

bool are_trailing(AxisSet axes, size_t rank) {
  return axes == (AxisSet().set() >> (kMaxRank - axes.count())) << (rank - axes.count());
}

class Grouper {
 public:
  // With `joins_rows`, a reduction's result may be used in the same loop.
  Grouper(const Graph& graph, bool joins_rows)
      : graph_(graph), joins_rows_(joins_rows), row_tails_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) loops_.push_back(fusable_loop(graph, node));
    if (joins_rows) find_row_tails();
  }

  std::vector<Group> find() const {
    std::vector<Group> groups;
    std::vector<int> reader(graph_.values.size(), kUnread);
    std::vector<bool> feeds_tail(graph_.values.size());
    for (ValueId output : graph_.outputs) reader[output] = kReadOutsideOneGroup;
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      int group = kReadOutsideOneGroup;
      if (loops_[index]) {
        group = node.outputs.size() == 1 ? reader[node.outputs[0]] : kUnread;
        if (group < 0 || !(feeds_tail[node.outputs[0]] || may_join(index, groups[group]))) {
          group = static_cast<int>(groups.size());
          groups.push_back({extent_of(index), {}});
        }
        groups[group].extent.reduced |= extent_of(index).reduced;
        groups[group].nodes.push_back(index);
      }
      for (ValueId used : node.uses()) {
        reader[used] = reader[used] == kUnread || reader[used] == group ? group : kReadOutsideOneGroup;
        feeds_tail[used] = row_tails_[index].has_value();
      }
    }
    return groups;
  }

 private:
  bool reduces(size_t index) const { return loops_[index]->program.uses(Domain::Reduction); }

  Extent extent_of(size_t index) const {
    return row_tails_[index].value_or(Extent{loops_[index]->shape, loops_[index]->program.reduced_axes});
  }

  // A tail is a function of one reduction's result, as the root of a sum is, and its only reader.
  void find_row_tails() {
    std::vector<size_t> reads(graph_.values.size());
    for (const ValueId output : graph_.outputs) ++reads[output];
    for (const Node& node : graph_.nodes) std::ranges::for_each(node.uses(), [&](ValueId used) { ++reads[used]; });
    std::unordered_map<ValueId, std::pair<Extent, size_t>> row_values;  // With the length of the tail so far.
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (!loops_[index] || node.outputs.size() != 1 || node.inputs.empty()) continue;
      const Program& program = loops_[index]->program;
      if (reduces(index)) {
        if (program.reduced_axes.any() && program.row_values()[program.outputs[0]])
          row_values[node.outputs[0]] = {extent_of(index), 0};
        continue;
      }
      const ValueId input = node.inputs[0];
      const auto source = row_values.find(input);
      if (source == row_values.end() || source->second.second == kMostNodesInGroup ||
          program.uses(Primitive::Position) || reads[input] != node.inputs.size() || !maps_one_value(graph_, node))
        continue;
      row_tails_[index] = source->second.first;
      row_values[node.outputs[0]] = {source->second.first, source->second.second + 1};
    }
  }

  bool may_join(size_t index, const Group& group) const {
    const Node& node = graph_.nodes[index];
    const Extent own = extent_of(index);
    // Inside a formula, a fill would be a constant.
    if (node.inputs.empty() || group.nodes.size() >= kMostNodesInGroup) return false;
    if (!reduces(index) && !row_tails_[index])
      return !loops_[index]->program.uses(Primitive::Position) && group.extent.shape == own.shape;
    const bool keeps_axes = graph_.values[node.outputs[0]].shape->size() == own.shape.size();
    return joins_rows_ && keeps_axes && own.reduced.any() && are_trailing(own.reduced, own.shape.size()) &&
           (group.extent.reduced == own.reduced || !reduces_anything(group)) && group.extent.shape == own.shape;
  }

  bool reduces_anything(const Group& group) const {
    return std::ranges::any_of(group.nodes, [&](size_t index) { return reduces(index) || row_tails_[index]; });
  }

  const Graph& graph_;
  bool joins_rows_;
  std::vector<std::optional<Loop>> loops_;
  std::vector<std::optional<Extent>> row_tails_;
};

// With no binding, sizes stay symbols.
Loop trace_region(const Graph& region, std::optional<SizeBinding> sizes) {
  Formula formula;
  std::vector<std::optional<Expr>> computed(region.values.size());
  std::vector<std::optional<Terms>> loops(region.values.size());
  for (const Node& node : region.nodes) {
    const Call call = call_of(region, node, sizes ? node.attributes.bound(*sizes) : node.attributes,
                              [&](const Dims& shape) { return sizes ? bound(shape, *sizes) : shape; });
    Terms terms(formula, call, [&](size_t input) {
      const ValueId id = node.inputs[input];
      if (const std::optional<Expr>& known = computed[id]) return *known;
      return formula.input(std::ranges::find(region.inputs, id) - region.inputs.begin(), call.input(input).dtype);
    });
    const Exprs results = std::get<ExpressionBody>(node.op->body).write(terms, call);
    // A function of a reduction's result is computed in that reduction's loop.
    const Terms& loop = maps_one_value(region, node) && loops[node.inputs[0]] ? *loops[node.inputs[0]] : terms;
    if (&node == &region.nodes.back()) return loop.finish(results);
    computed[node.outputs[0]] = results[0];
    loops[node.outputs[0]].emplace(loop);
  }
  fail(Status::Internal, "a fused region is empty");
}

// A result that reads no element, as in mean(x) * ones_like(x), would come out with one value for each row.
bool keeps_shapes(const Graph& region) {
  const auto declared = [&](ValueId id) { return region.values[id].shape.value(); };
  return std::ranges::equal(trace_region(region, std::nullopt).outputs, region.outputs, {}, &Type::shape, declared);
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
  region->outputs = region->nodes.back().outputs;
  return {.kind = Node::Kind::Fused,
          .name = last.name,
          .outputs = last.outputs,
          .regions = {{std::move(region), captures}},
          .source_op = last.source_op};
}

}  // namespace

Graph fuse_expressions(Graph graph) {
  std::vector<bool> is_absorbed(graph.nodes.size());
  std::vector<Group> groups = Grouper(graph, true).find();
  const auto is_sound = [&](const Group& group) {
    return group.nodes.size() == 1 || group.extent.reduced.none() ||
           keeps_shapes(*fused_node(graph, group).regions[0].graph);
  };
  if (!std::ranges::all_of(groups, is_sound)) groups = Grouper(graph, false).find();
  for (const Group& group : groups) {
    if (group.nodes.size() == 1) continue;
    graph.nodes[group.nodes.front()] = fused_node(graph, group);
    for (size_t i = 1; i < group.nodes.size(); ++i) is_absorbed[group.nodes[i]] = true;
  }
  std::vector<Node> kept;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (is_absorbed[index]) continue;
    Node& node = kept.emplace_back(std::move(graph.nodes[index]));
    if (node.kind == Node::Kind::Fused) continue;
    for (Region& region : node.regions) region.graph = std::make_shared<Graph>(fuse_expressions(*region.graph));
  }
  graph.nodes = std::move(kept);
  return graph;
}

Loop trace_fused(const Graph& region, SizeBinding sizes) { return trace_region(region, sizes); }

}  // namespace ndg::core

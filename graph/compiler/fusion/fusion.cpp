#include "graph/compiler/fusion/fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/compiler/fusion/groups.h"
#include "ir/op_decl.h"
#include "ir/read_counts.h"

namespace ndg::core {
namespace {

using namespace fusion;
using fusion::Extent;

constexpr size_t kMaxNodesInGroup = 64;
constexpr int kUnread = -1;
constexpr int kReadOutsideOneGroup = -2;

class Grouper {
 public:
  // With `joins_rows`, a reduction's result may be used in the same loop.
  Grouper(const Graph& graph, const Loops& loops, bool joins_rows, Fusing fusing)
      : graph_(graph), loops_(loops), joins_rows_(joins_rows), fusing_(fusing), row_tails_(graph.nodes.size()) {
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
          groups.push_back({extent_of(index), {}, node.outputs, index});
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

  // A sum over rows is never merged with a loop along them, so that had better leave it one array to read than two.
  bool is_better_merged(const Node& node, const Group& group) const {
    const auto is_whole = [&](ValueId id) { return *graph_.values[id].shape == group.extent.shape; };
    return fusing_ == Fusing::Widely && !are_trailing(group.extent.reduced, group.extent.shape.size()) &&
           std::ranges::count_if(node.uses(), is_whole) > 1;
  }

  // A tail is a function of one reduction's result, as the root of a sum is, and its only reader.
  void find_row_tails() {
    const std::vector<int> reads = count_reads(graph_);
    std::unordered_map<ValueId, std::pair<Extent, size_t>> row_values;  // Each has the length of its tail so far.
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
      if (source == row_values.end() || source->second.second == kMaxNodesInGroup ||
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
    if (node.inputs.empty() || group.nodes.size() >= kMaxNodesInGroup || is_better_merged(node, group)) return false;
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
  const Loops& loops_;
  bool joins_rows_;
  Fusing fusing_;
  std::vector<std::optional<Extent>> row_tails_;
};

}  // namespace

Graph fuse_expressions(Graph graph, Fusing fusing) {
  if (fusing == Fusing::Widely) recompute_in_gradients(graph);
  const Loops loops = loops_of(graph);
  std::vector<Group> groups = Grouper(graph, loops, true, fusing).find();
  const auto is_valid = [&](const Group& group) {
    return group.nodes.size() == 1 || group.extent.reduced.none() ||
           keeps_shapes(trace_region(*fused_node(graph, group).regions[0].graph, std::nullopt));
  };
  if (!std::ranges::all_of(groups, is_valid)) groups = Grouper(graph, loops, false, fusing).find();
  if (fusing == Fusing::Widely) groups = merge_groups(graph, loops, std::move(groups));
  std::vector<bool> is_absorbed(graph.nodes.size());
  for (const Group& group : groups) {
    if (group.nodes.size() == 1) continue;
    graph.nodes[group.position] = fused_node(graph, group);
    for (const size_t node : group.nodes) is_absorbed[node] = node != group.position;
  }
  std::vector<Node> kept;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (is_absorbed[index]) continue;
    Node& node = kept.emplace_back(std::move(graph.nodes[index]));
    if (node.kind == Node::Kind::Fused) continue;
    for (Region& region : node.regions) region.graph = std::make_shared<Graph>(fuse_expressions(*region.graph, fusing));
  }
  graph.nodes = std::move(kept);
  return graph;
}

Loop trace_fused(const Graph& region, SizeBinding sizes) { return trace_region(region, sizes); }

}  // namespace ndg::core

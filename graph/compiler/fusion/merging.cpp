#include <algorithm>
#include <ranges>

#include "graph/compiler/fusion/groups.h"
#include "loops/simplify.h"
#include "ops/autodiff/gradient_ops.h"

namespace ndg::core::fusion {
namespace {

// A kernel's registers and time to compile grow with these.
constexpr size_t kMaxNodes = 96;
constexpr size_t kMaxArrays = 16;
// A value that is read all over a graph must not make this quadratic.
constexpr size_t kMaxReaders = 32;
constexpr int kNearGroups = 4;
constexpr size_t kMaxSums = 3;
constexpr int kNone = -1;

Dims row_shape(Extent extent) {
  for (size_t axis = 0; axis < extent.shape.size(); ++axis) {
    if (extent.reduced[axis]) extent.shape[axis] = 1;
  }
  return extent.shape;
}

// Returns the extent of the first, if the second is a map of its elements or its rows, or reduces as it does.
std::optional<Extent> covering(const Extent& whole, const Extent& part) {
  const bool fits = part.reduced.any() ? part.reduced == whole.reduced && part.shape == whole.shape
                                       : part.shape == whole.shape || part.shape == row_shape(whole);
  return fits ? std::optional(whole) : std::nullopt;
}

class Merger {
 public:
  Merger(const Graph& graph, const Loops& loops, std::vector<Group> groups)
      : graph_(graph),
        groups_(std::move(groups)),
        group_of_(graph.nodes.size(), kNone),
        producer_(graph.values.size(), kNone),
        readers_(graph.values.size()),
        is_result_(graph.values.size()) {
    std::ranges::sort(groups_, {}, &Group::position);
    const auto is_self_contained = [&](size_t node) {
      const Program& program = loops[node]->program;
      return !program.uses(Primitive::Position) && !graph.nodes[node].inputs.empty() &&
             (program.reduced_axes.any() || !program.uses(Domain::Reduction));
    };
    for (int number = 0; const Group& group : groups_) {
      may_merge_.push_back(std::ranges::all_of(group.nodes, is_self_contained));
      for (const size_t node : group.nodes) group_of_[node] = number;
      ++number;
    }
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
      for (const ValueId used : graph.nodes[node].uses()) readers_[used].push_back(node);
      for (const ValueId output : graph.nodes[node].outputs) producer_[output] = node;
    }
    for (const ValueId output : graph.outputs) is_result_[output] = true;
  }

  std::vector<Group> run() {
    for (int own = 0; own < std::ssize(groups_); ++own) {
      while (may_merge_[own] && std::ranges::any_of(neighbours(own), [&](int other) { return absorb(own, other); })) {
      }
    }
    std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
    return std::move(groups_);
  }

 private:
  size_t position_of(int node) const { return group_of_[node] != kNone ? groups_[group_of_[node]].position : node; }
  bool is_gradient(int group) const { return is_from_gradient(graph_.nodes[groups_[group].nodes.front()]); }
  const Dims& shape_of(ValueId id) const { return *graph_.values[id].shape; }

  ValueIds inputs_of(int group) const {
    ValueIds inputs;
    for (const size_t node : groups_[group].nodes) {
      for (const ValueId used : graph_.nodes[node].uses()) {
        const bool is_own = producer_[used] != kNone && group_of_[producer_[used]] == group;
        if (!is_own && std::ranges::count(inputs, used) == 0) inputs.push_back(used);
      }
    }
    return inputs;
  }

  // Tells whether a group only sums gradients over their first axes. That of a norm's gain is left out, since the loop
  // that makes it for this one reader does most of the sum.
  bool is_bias_gradient(int group) const {
    const auto sums_stored_array = [&](size_t index) {
      const Node& node = graph_.nodes[index];
      return node.is(ops::reduce_sum) && is_from_gradient(node) && producer_[node.inputs[0]] != kNone &&
             (readers_[node.inputs[0]].size() > 1 || group_of_[producer_[node.inputs[0]]] == kNone);
    };
    const auto& [extent, nodes, outputs, position] = groups_[group];
    return !nodes.empty() && !are_trailing(extent.reduced, extent.shape.size()) &&
           std::ranges::all_of(nodes, sums_stored_array);
  }

  // Returns the earlier groups that write what it reads, or read a whole array that it does. The latest come first.
  std::vector<int> neighbours(int own) const {
    std::vector<int> found;
    const auto add = [&](int node) {
      const int group = node != kNone ? group_of_[node] : kNone;
      if (group != kNone && group < own && may_merge_[group] && std::ranges::count(found, group) == 0)
        found.push_back(group);
    };
    for (const ValueId input : inputs_of(own)) {
      add(producer_[input]);
      if (readers_[input].size() <= kMaxReaders && shape_of(input) == groups_[own].extent.shape)
        std::ranges::for_each(readers_[input], add);
    }
    // Each sum of a gradient over a batch would otherwise be two launches of its own.
    for (int other = std::max(own - kNearGroups, 0); other < own && is_bias_gradient(own); ++other) {
      if (is_bias_gradient(other) && groups_[own].outputs.size() + groups_[other].outputs.size() <= kMaxSums)
        add(static_cast<int>(groups_[other].nodes.front()));
    }
    std::ranges::sort(found, std::greater());
    return found;
  }

  // Returns the later group's position if the earlier can wait for it, or the earlier's if the later's inputs are ready
  // by then. A gradient's work is never done that early, since its results would fill memory until they are needed.
  std::optional<size_t> common_position(int earlier, int later) const {
    const auto is_outside = [&](int node) {
      return node != kNone && group_of_[node] != earlier && group_of_[node] != later;
    };
    const auto can_wait = [&](ValueId output) {
      return readers_[output].size() <= kMaxReaders && std::ranges::none_of(readers_[output], [&](int reader) {
               return is_outside(reader) && position_of(reader) < groups_[later].position;
             });
    };
    const auto is_ready = [&](ValueId input) {
      return !is_outside(producer_[input]) || position_of(producer_[input]) < groups_[earlier].position;
    };
    if (std::ranges::all_of(groups_[earlier].outputs, can_wait)) return groups_[later].position;
    if (is_gradient(later) && !is_gradient(earlier)) return std::nullopt;
    return std::ranges::all_of(inputs_of(later), is_ready) ? std::optional(groups_[earlier].position) : std::nullopt;
  }

  // Only short rows stay in registers. Another reduction would read its inputs again to write whole arrays that need
  // its totals.
  bool is_worth_running(const Group& group) const {
    const Node node = fused_node(graph_, group);
    const Loop loop = trace_region(*node.regions[0].graph, std::nullopt);
    const size_t inputs = std::ranges::count(loop.program.instructions, Primitive::Input, &Instruction::primitive);
    if (inputs + node.outputs.size() > kMaxArrays) return false;
    const auto& [shape, reduced] = group.extent;
    const std::vector<bool> is_row_value = loop.program.row_values();
    const bool has_rows = reduced.none() || (are_trailing(reduced, shape.size()) && reduced.count() < shape.size());
    return loop.program.reduced_axes == reduced && keeps_shapes(loop) &&
           (has_rows || stores_without_totals(loop.program) ||
            std::ranges::all_of(loop.program.outputs, [&](int output) { return is_row_value[output]; }));
  }

  bool absorb(int own, int other) {
    const auto [earlier, later] =
        std::minmax(own, other, [&](int a, int b) { return groups_[a].position < groups_[b].position; });
    const Group& first = groups_[earlier];
    const Group& second = groups_[later];
    if (first.nodes.size() + second.nodes.size() > kMaxNodes) return false;
    std::optional<Extent> extent = covering(first.extent, second.extent);
    if (!extent) extent = covering(second.extent, first.extent);
    const std::optional<size_t> position = extent ? common_position(earlier, later) : std::nullopt;
    if (!extent || !position) return false;

    Group merged{*extent, {}, {}, *position};
    std::ranges::merge(first.nodes, second.nodes, std::back_inserter(merged.nodes), std::greater());
    const auto is_inside = [&](int node) { return group_of_[node] == own || group_of_[node] == other; };
    for (const Group* group : {&first, &second}) {
      for (const ValueId output : group->outputs) {
        // A reduction that dropped its axes is broadcast along others than its rows.
        if (shape_of(output).size() != extent->shape.size() && std::ranges::any_of(readers_[output], is_inside))
          return false;
        if (is_result_[output] || !std::ranges::all_of(readers_[output], is_inside)) merged.outputs.push_back(output);
      }
    }
    if (merged.outputs.empty() || !is_worth_running(merged)) return false;
    for (const size_t node : std::exchange(groups_[other].nodes, {})) group_of_[node] = own;
    groups_[own] = std::move(merged);
    return true;
  }

  const Graph& graph_;
  std::vector<Group> groups_;
  std::vector<bool> may_merge_;
  std::vector<int> group_of_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_result_;
};

}  // namespace

std::vector<Group> merge_groups(const Graph& graph, const Loops& loops, std::vector<Group> groups) {
  return Merger(graph, loops, std::move(groups)).run();
}

}  // namespace ndg::core::fusion

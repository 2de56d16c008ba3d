// A group is the nodes that are to be one loop.
#pragma once

#include <optional>

#include "ir/graph.h"
#include "ir/terms.h"

namespace ndg::core::fusion {

// A node's loop runs over this.
struct Extent {
  Dims shape;
  AxisSet reduced{};
};

struct Group {
  Extent extent;
  std::vector<size_t> nodes;  // The last comes first.
  ValueIds outputs{};
  size_t position = 0;  // The loop runs where this node stood.
};

using Loops = std::vector<std::optional<Loop>>;

// Returns nothing for a node that cannot be fused.
std::optional<Loop> fusable_loop(const Graph& graph, const Node& node);
Loops loops_of(const Graph& graph);
bool maps_one_value(const Graph& graph, const Node& node);
bool are_trailing(AxisSet axes, size_t rank);

Node fused_node(const Graph& graph, const Group& group);
// With no binding, sizes stay symbols.
Loop trace_region(const Graph& region, std::optional<SizeBinding> sizes);
// A result that reads no element, as in mean(x) * ones_like(x), would come out with one value for each row.
bool keeps_shapes(const Loop& loop);

// Horizontal and multi-output fusion joins groups that read each other's arrays or the same ones, into loops with
// several results.
std::vector<Group> merge_groups(const Graph& graph, const Loops& loops, std::vector<Group> groups);

}  // namespace ndg::core::fusion

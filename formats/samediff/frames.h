// ND4J keeps control flow as one flat graph, in which Switch and Merge nodes and the ways into and out of a loop's
// frame stand for If and While.
#pragma once

#include <map>

#include "ir/graph.h"
#include "ops/samediff/logic_ops.h"

namespace ndg::core::samediff {

std::optional<Logic> logic_of(const Node& node);
// Returns ND4J's number for the op. EnterSlices and ExitStack have none.
int64_t number_of(Logic logic);

struct FramedGraph {
  Graph graph;                              // Its nodes are in no order, and may form cycles.
  std::multimap<ValueId, ValueId> waits{};  // The first of each pair exists only once the second does.
};

// Both keep the ids of the values outside any branch or loop.
FramedGraph lower_to_frames(const Graph& graph);
Graph lift_frames(FramedGraph framed);

}  // namespace ndg::core::samediff

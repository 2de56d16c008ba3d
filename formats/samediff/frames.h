// Control flow as ND4J keeps it: one flat graph, in which Switch and Merge nodes and the ways into and out of a loop's
// frame stand for If and While.
#pragma once

#include <map>

#include "ir/graph.h"
#include "ops/registry.h"

namespace ndg::core::samediff {

// ND4J has no form for the last two: the slices of a sequence, and a stack of each step's values.
enum class Logic : uint8_t { Switch, Merge, Enter, Exit, NextIteration, LoopCondition, EnterSlices, ExitStack };

// They never run. Those that enter a frame, and ExitStack, have its name as the attribute "frame".
const Registry& logic_ops();
inline const OpDecl& op_of(Logic logic) { return logic_ops().all()[static_cast<size_t>(logic)]; }
std::optional<Logic> logic_of(const Node& node);
// ND4J's, for all but the last two.
int64_t number_of(Logic logic);

struct FramedGraph {
  Graph graph;                              // Its nodes are in no order, and may form cycles.
  std::multimap<ValueId, ValueId> waits{};  // The first of each pair exists only once the second does.
};

// Both keep the ids of the values outside any branch or loop.
FramedGraph lower_to_frames(const Graph& graph);
Graph lift_frames(FramedGraph framed);

}  // namespace ndg::core::samediff

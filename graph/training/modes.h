// Puts dropout and batch norm into training mode, wherever they stand: in a branch, a loop or a user's op.
#pragma once

#include "ir/graph.h"

namespace ndg::core {

// This says what becomes of a value that an op takes as a running statistic. A derived op's derivation text holds these
// characters.
enum class Storage : char {
  None = '0',      // It is frozen or computed, so the op stays as it is in inference.
  Kept = 'k',      // The trainer keeps its next value.
  InsideOp = 'i',  // It is a constant of a user's op, which nothing can change. That is an error.
};

struct StatisticUpdate {
  ValueId statistic;
  ValueId next;
};

// Returns the storage of each value of a whole graph.
std::vector<Storage> storage_of_constants(const Graph& graph, const ValueIds& frozen);

// `storage` runs parallel to the graph's values, which keep their ids. An op that runs twice sees its earlier update.
std::vector<StatisticUpdate> switch_to_training(Graph& graph, const std::vector<Storage>& storage);

// Returns the statistics that training could update.
ValueIds running_statistics(Graph graph);

// Makes the statistics that are constants of a branch or a loop into constants of the whole graph.
void hoist_statistics(Graph& graph);

}  // namespace ndg::core

// Finds where a typed graph could tell an exact result from one that is right only to rounding. Optimisations that
// round differently leave those values alone.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace ndg::core {

enum class Sensitivity : uint8_t {
  Jumps,          // These are comparisons, rounding to whole numbers, casts to integers and sorting.
  JumpsAndPoles,  // This adds divisors and the arguments of roots and logarithms, where an exact 0 matters.
};

// Tells for each value whether it reaches such an op.
std::vector<bool> find_sensitive_values(const Graph& graph, Sensitivity sensitivity);

// Also marks the values that the marked ones are computed from. It stops at sums, matmuls and convolutions, whose
// rounding depends on the order of their terms in any case.
std::vector<bool> with_sources(const Graph& graph, std::vector<bool> marks);

bool has_half_values(const Graph& graph);

}  // namespace ndg::core

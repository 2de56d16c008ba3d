// An op that ONNX lacks is written by tracing it, for which its inputs' types must be known. The writer finds those by
// tracing the whole graph for several examples of the sizes that may vary.
#pragma once

#include <map>

#include "ir/graph.h"

namespace ndg::core::onnx {

inline constexpr size_t kExampleCount = 4;

// This is what is known about one value.
struct Examples {
  // This holds for all the examples. It has contents if the value is a small constant, or follows from such.
  ValueInfo common;
  // Each is unset for an example that the graph does not allow, or that says nothing about this value.
  std::array<std::optional<Shape>, kExampleCount> shapes{};
  // These are the elements of a small array of integers that a node takes as an attribute.
  std::array<std::optional<Axes>, kExampleCount> elements{};
};

// Returns what an example has for an integer that only a run's data decides.
int64_t example_element(size_t example);

class GraphExamples {
 public:
  explicit GraphExamples(const Graph& graph);

  // The graph is the whole one, or that of a region in it.
  const Examples& of(const Graph& graph, ValueId id) const { return known_.at(&graph).at(id); }

 private:
  std::map<const Graph*, std::vector<Examples>> known_;
};

}  // namespace ndg::core::onnx

// A graph is compiled in stages. A stage holds all that can be traced from the values at hand, and ends where a size or
// a branch depends on data that the stage computes.
#pragma once

#include "graph/compiler/passes/pipeline.h"
#include "graph/compiler/work.h"

namespace ndg::core {

struct LiveValue {
  Value value;
  const Dims* traced_shape = nullptr;  // Its fixed sizes are unlikely to differ on another run.
  // Values that name the same one here share the symbols of their equal sizes, so what follows from those is traced
  // once.
  ValueId sized_like = kAbsent;
};
using LiveValues = std::unordered_map<ValueId, LiveValue>;

// A stage never changes, and serves all the values that meet its guards.
class Stage {
 public:
  // This only traces the graph, and no pass has run on it.
  Stage(const Graph& source, const Work& work, const LiveValues& live, const PassContext& context);

  // Makes a size that is none of the values'.
  Dim add_symbol(int64_t current) { return sizes_.new_symbol(current); }
  // Returns the sizes for these values and added symbols, or nothing if they need another stage.
  std::optional<std::vector<int64_t>> bind(const LiveValues& live, std::span<const int64_t> added = {}) const;

  Graph graph;
  // These name the graph's inputs and outputs in the source.
  ValueIds inputs;
  ValueIds outputs;
  // Each of these values turns out to be the input that it is paired with, so no plan copies it.
  std::vector<std::pair<ValueId, ValueId>> aliases;
  std::vector<const Node*> untraceable;  // These run one by one after the graph.
  Work rest;                             // Later stages do this.

 private:
  friend class StageTracer;

  struct Form {
    ValueId value;
    DType dtype;
    Shape shape;  // kAnySize stands for a symbol.
    std::optional<int64_t> required_count{};
  };

  SizeTrace sizes_;
  std::vector<Form> forms_;
  ValueIds read_as_sizes_;  // Their elements are symbols, after those of the forms.
  ValueIds not_arrays_;
};

}  // namespace ndg::core

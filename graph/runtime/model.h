#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/compiler/compiled_graph.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core {

class Stepper;

struct ModelOptions {
  Device device{};
  int threads = 0;  // 0 means the default.
  bool optimize = true;
  Precision precision = Precision::Float32;
  bool tunes = false;
};

using NamedValues = std::vector<std::pair<std::string, Value>>;

// A model is a loaded graph, which is run by the names of its values. It never changes, so any number of threads may
// run it.
class Model {
 public:
  // Models whose graphs share weights may share what is folded and packed of them.
  Model(Graph graph, const ModelOptions& options, std::shared_ptr<Constants> constants = std::make_shared<Constants>());

  const Graph& graph() const { return graph_; }

  // Feeds are taken as admit_feed says, and may name optional inputs. With no output named, the results are the graph's
  // outputs. They share no memory with the feeds, the weights or each other.
  // A value that `out` names is computed too, and its result is the caller's array, which must have its dtype and
  // shape.
  NamedValues run(const NamedValues& feeds, const std::vector<std::string>& outputs, Profile* profile = nullptr,
                  const NamedValues& out = {}) const;
  // Returns the gradients of the named values, or else of the floating trainables. `upstream` gives the gradients that
  // arrive at some values, and ones where one is absent. If it is empty, those are the losses, or else the outputs.
  // With `keeps_blocks`, an embedding's gradient is block-sparse.
  NamedValues gradients(const NamedValues& feeds, const std::vector<std::string>& wrt, const NamedValues& upstream,
                        bool keeps_blocks = false) const;
  Device device() const { return options_.device; }
  const ModelOptions& options() const { return options_; }
  CompileOptions compile_options() const { return {options_.device, options_.precision, options_.tunes}; }
  const std::shared_ptr<Constants>& constants() const { return constants_; }
  // The model's sessions share these, by a text of their options.
  LruCache<std::string, const Stepper>& steppers() const { return steppers_; }

  // Returns the model in which the optional inputs that the feeds name are inputs like any other, and come last. The
  // result is null if they name none.
  std::shared_ptr<const Model> overridden_by(const NamedValues& feeds) const;

  // These are the two halves of a run. The values run parallel to the graph's inputs.
  Values bind_inputs(const NamedValues& feeds) const;
  // The offered arrays are as for CompiledGraph::run.
  Values compute(const Values& inputs, const ValueIds& wanted, Profile* profile = nullptr,
                 const Values& offered = {}) const;
  size_t input_index(const std::string& name) const;
  // The result has no repeats.
  ValueIds find(const std::vector<std::string>& names) const;
  NamedValues named(const ValueIds& ids, const Values& values) const;

 private:
  struct Derived;

  NamedValues gradients_of(const ValueIds& sources, const NamedValues& feeds, const NamedValues& upstream,
                           bool keeps_blocks) const;
  std::string list_names(ValueIds ids) const;

  Graph graph_;
  ModelOptions options_;
  std::unordered_map<std::string, ValueId> by_name_;
  std::unordered_map<std::string, ValueId> optional_inputs_;
  std::shared_ptr<Constants> constants_;
  CompiledGraph compiled_;
  mutable LruCache<ValueIds, Derived> derived_{4};  // The keys are the sources of the gradients.
  mutable LruCache<ValueIds, const Model> overridden_{4};
  mutable LruCache<std::string, const Stepper> steppers_{4};
};

}  // namespace ndg::core

#pragma once

#include <mutex>

#include "graph/model.h"
#include "graph/training/step_graph.h"

namespace ndg::core {

// Trains a model's weights, and leaves the model as it is. Threads take turns.
class Trainer {
 public:
  // `changes` is JSON, whose keys replace those of the graph's own training configuration.
  Trainer(const Model& model, std::string_view changes);

  // Returns the summed loss before the update. If the feeds are at fault, nothing has changed.
  double step(const NamedValues& feeds);
  void end_epoch();
  // A random order of some examples, which the seed and the epoch decide.
  NDArray shuffle(int64_t count) const;

  // Copies of the trainables.
  NamedValues variables() const;
  std::string configuration() const;
  // The graph as it now stands, from which training can resume.
  Graph snapshot() const;
  const ModelOptions& options() const { return step_.options(); }

 private:
  Trainer(const Model& model, TrainingConfiguration configuration);
  Trainer(const Model& model, TrainingConfiguration& configuration, StepGraph step);
  Values initial_state(const ValueInfo& weight) const;

  mutable std::mutex mutex_;
  TrainingConfiguration configuration_;
  Graph graph_;  // Its contents are those of the last step.
  ValueIds weights_;
  ValueIds statistics_;
  std::vector<Values> states_;  // The updater's, for each weight.
  Model step_;
};

}  // namespace ndg::core

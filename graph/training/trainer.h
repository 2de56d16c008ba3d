#pragma once

#include <mutex>

#include "graph/model.h"
#include "graph/training/configuration.h"
#include "graph/training/step_graph.h"

namespace ndg::core {

// Some of a step's examples.
struct BatchPart {
  int64_t draw = 0;        // Chooses the random numbers. A whole step's is its iteration count.
  double fraction = 1;     // Of the step's examples.
  bool is_summed = false;  // Whether the loss is a sum over the examples, rather than their mean.
};

// Trains a model's weights, and leaves the model as it is. Threads take turns.
class Trainer {
 public:
  // `changes` is JSON, whose keys replace those of the graph's own training configuration.
  Trainer(const Model& model, std::string_view changes);

  // Returns the summed loss before the update. If the feeds are at fault, nothing has changed.
  double step(const NamedValues& feeds);

  // A step in parts. The state is the weights and the statistics as one vector. A share is one part's gradients, next
  // statistics and loss, scaled so that the shares add up to the whole batch's. Any number may be computed at once.
  NDArray state() const;
  NDArray share(const NDArray& state, const NamedValues& feeds, const BatchPart& part) const;
  double apply(const NDArray& summed_shares);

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
  // The weights, and then the statistics.
  Values changing_values() const;
  // Gives the gradients and then the next statistics, and the loss.
  std::pair<Values, double> evaluate(const Values& changing, const NamedValues& feeds, int64_t draw) const;
  void advance(Values changes);

  mutable std::mutex mutex_;
  TrainingConfiguration configuration_;
  Graph graph_;  // Its contents are those of the last step.
  ValueIds weights_;
  ValueIds statistics_;
  std::vector<Values> states_;  // The updater's, for each weight.
  Model step_;
};

}  // namespace ndg::core

#pragma once

#include <mutex>

#include "graph/runtime/model.h"
#include "graph/training/configuration.h"
#include "graph/training/step_graph.h"
#include "graph/training/update.h"

namespace ndg::core {

// A part is some of a step's examples.
struct BatchPart {
  int64_t draw = 0;        // This chooses the random numbers. A whole step uses its iteration count.
  double fraction = 1;     // This is the part's share of the step's examples.
  bool is_summed = false;  // This says whether the loss is a sum over the examples, rather than their mean.
};

// Trains a model's weights, and leaves the model as it is. Threads take turns at steps. A reader waits for no step, and
// sees the last whole one, so a signal handler or a user's op may save the trainer that is running it.
class Trainer {
 public:
  // `changes` is JSON, whose keys replace those of the graph's own training configuration.
  Trainer(const Model& model, std::string_view changes);

  // Returns the summed loss before the update. If it fails, as it does for a batch with no examples and for
  // numbers that are not finite, nothing has changed. Under loss scaling, gradients that overflow are only left out.
  // Under truncated backpropagation, each segment is such a step, and the result is the sum of their losses.
  double step(const NamedValues& feeds);

  // These take a step in parts. The state is the weights, the statistics and any loss scale as one vector. A share is
  // one part's gradients, next statistics and loss, scaled so that the shares add up to the whole batch's. Any number
  // may be computed at once.
  NDArray state() const;
  NDArray share(const NDArray& state, const NamedValues& feeds, const BatchPart& part) const;
  double apply(const NDArray& summed_shares);

  void end_epoch();
  // Returns a random order of some examples, which the seed and the epoch decide. From then on the configuration says
  // how much of the epoch is done. That starts at nothing, unless an epoch of this size is under way.
  NDArray shuffle(int64_t count);

  // Returns copies of the trainables.
  NamedValues variables() const;
  std::string configuration() const;
  // Returns the graph as it now stands, from which training can resume.
  Graph snapshot() const;
  const ModelOptions& options() const { return step_.options(); }

 private:
  // An undo holds the blocks of an array, as they were before a step began to write them.
  struct Undo {
    NDArray target;
    Value blocks;
  };

  // An outcome is what a step has found, and has yet to commit.
  struct Outcome {
    enum class Kind : uint8_t { Overflow, Accumulate, UpdateInPlace, Replace };

    Kind kind;
    Values gradients{};
    std::vector<Values> next{};  // These replace each weight and its updater's state.
    std::optional<Batches> writes{};
  };

  // This is what an update adds to the epoch's progress. Only the last segment of a batch counts it.
  struct Tally {
    int64_t examples = 0;
    double earlier_loss = 0;
    bool ends_batch = true;
  };

  Trainer(const Model& model, TrainingConfiguration configuration);
  Trainer(const Model& model, TrainingConfiguration& configuration, Graph graph);
  Trainer(const Model& model, TrainingConfiguration& configuration, Graph& graph, StepGraph step);
  std::optional<NDArray> saved_array(const ValueInfo& weight, const std::string& key) const;
  const Updater& updater_of(const ValueInfo& weight) const;
  Values initial_state(const ValueInfo& weight) const;
  size_t carried_count() const { return configuration_.truncation ? configuration_.truncation->state.size() : 0; }

  // Hold this lock to use what a step changes. None of the host's code may run meanwhile.
  std::unique_lock<std::mutex> lock_state() const;
  // Returns the weights, and then the statistics.
  Values changing_values() const;
  double loss_scale() const;
  // Gives the gradients times the scale, the next statistics, the sum of each loss, and the state that the next
  // segment starts from.
  Values evaluate(const Values& changing, NamedValues feeds, int64_t draw, double scale,
                  const Values& offered = {}) const;
  // Takes a step with what `evaluate` gives, and returns the loss.
  double advance(Values results, double scale, const Tally& tally);
  // Normalising a layer's gradients may change its next statistics too.
  Values limited(Values gradients, Values& statistics) const;
  Outcome outcome_of(const Values& gradients, Values& statistics) const;
  // Returns the update of each group. This needs the lock.
  std::vector<Update> updates() const;
  std::vector<Update> next_updates() const;
  // Returns the next value of each weight and of its updater's state.
  std::vector<Values> propose(Values gradients) const;
  void check_finite(const Values& gradients, const std::vector<Values>& next, const Values& statistics) const;
  void commit(Outcome outcome, const Values& statistics, double loss, const Tally& tally);
  // This needs the lock.
  void update_to(const std::vector<Values>& next);

  // Returns the arrays in which earlier steps had the results of `evaluate`, or nothing if the device gains nothing.
  Values reusable_results();
  // Returns the sets of each group.
  std::vector<Update::Sets> sets_to_update(const Values& gradients) const;
  // Tells whether each weight and each array of its state has just so many holders, the trainer among them.
  bool are_held_by(int64_t holders) const;
  // Tells whether the update can be made in place, and would leave everything finite, as `others` must be too.
  bool passes_in_place(const Values& gradients, const Values& others, std::optional<Batches>& writes) const;
  // This needs the lock.
  void update_in_place(const Values& gradients, std::optional<Batches> writes);

  mutable std::mutex state_mutex_;
  TrainingConfiguration configuration_;
  Graph graph_;  // Its contents are those of the last step.
  ValueIds weights_;
  ValueIds statistics_;
  std::vector<size_t> groups_;                 // Each weight has an index of the configuration's groups.
  std::vector<Values> states_;                 // The updater has a state for each weight.
  Values accumulated_;                         // These are the gradients since the last update, if there are any.
  std::vector<std::array<Value, 2>> results_;  // Each has a second array for when the trainer keeps the first.
  mutable std::vector<Undo> undos_;            // A step that fails as it writes in place leaves these.
  Model step_;
};

}  // namespace ndg::core

// A training configuration has the keys of ND4J's TrainingConfig, and some of our own.
#pragma once

#include <map>

#include "graph/training/limits.h"
#include "graph/training/loss_scale.h"
#include "graph/training/schedule.h"
#include "graph/training/truncation.h"
#include "ir/op_decl.h"

namespace ndg::core {

struct Updater {
  const OpDecl* op = nullptr;
  std::vector<std::string> state_keys;  // These are ND4J's names for the op's inputs after the gradient.
  double initial_state = 0;
  std::vector<std::pair<std::string, Schedule>> settings;  // These set the op's attributes.
};

// Reads one as a file has it. The result is empty if its class is not ND4J's own.
std::optional<Updater> find_updater(nlohmann::ordered_json json);

struct Penalty {
  enum class Kind : uint8_t { L1, L2, Decay, DecayTimesRate };
  Kind kind;
  Schedule coefficient;
};

// The weights of a group are updated alike.
struct ParameterGroup {
  Updater updater;
  std::vector<Penalty> penalties{};
  std::vector<Constraint> constraints{};
  std::vector<std::string> weights{};
};

// This is what has been done of an epoch that a shuffle began, so that it can be finished after a stop.
struct EpochProgress {
  int64_t size = 0;  // This counts the shuffled examples.
  int64_t steps = 0;
  int64_t examples = 0;
  double loss = 0;  // This sums the steps' losses.
};

// One update is made from the mean of several steps' gradients.
struct Accumulation {
  bool ends_with_next_step() const { return done + 1 == steps; }

  int64_t steps = 1;
  int64_t done = 0;  // This many have been added up since the last update.
};

class TrainingConfiguration {
 public:
  // Each key of `changes` replaces that of `saved`. Either may be empty. `scales_losses` holds if neither says.
  TrainingConfiguration(std::string_view saved, std::string_view changes, bool scales_losses = false);

  // The JSON has every key, and ND4J can read it.
  std::string to_json() const;

  // Returns an index of `groups`.
  size_t group_of(const std::string& weight) const;
  // Tells whether an infinite element of a gradient may become finite before the update.
  bool clips_elements() const;

  std::vector<ParameterGroup> groups;  // The first has the weights that no other names.
  bool keeps_updater = true;           // If not, what was saved of the updater's state and progress does not hold.
  Clipping clipping;
  std::vector<GradientNormalization> normalizations;
  std::optional<Truncation> truncation;
  std::vector<std::pair<std::string, Schedule>> scheduled_inputs;  // Each step feeds these one number.
  std::optional<LossScale> loss_scale;
  Accumulation accumulation;
  bool minimizes = true;
  std::vector<std::string> losses;  // If this is empty, the graph's own losses count.
  std::vector<std::string> frozen;
  std::vector<std::string> sparse;  // These weights change only where their gradients have entries.
  bool names_anew = false;          // This says whether a user gave either of those lists, and not the file.
  uint64_t seed = 0;
  Progress progress;
  std::optional<EpochProgress> epoch;
  // This counts how often each weight has been updated, which is less than the iteration count if it has been frozen,
  // or if some steps made no update.
  std::map<std::string, int64_t> weight_steps;

 private:
  std::string json_;
  std::map<std::string, size_t> group_of_;
};

}  // namespace ndg::core

// How to train: what ND4J's TrainingConfig says, and our own keys beside its.
#pragma once

#include <map>

#include "graph/training/schedule.h"
#include "ir/op_decl.h"

namespace ndg::core {

struct Updater {
  const OpDecl* op = nullptr;
  std::vector<std::string> state_keys;  // ND4J's names for the op's inputs after the gradient.
  double initial_state = 0;
  std::vector<std::pair<std::string, Schedule>> settings;  // The op's attributes.
};

struct Penalty {
  enum class Kind : uint8_t { L1, L2, Decay, DecayTimesRate };
  Kind kind;
  Schedule coefficient;
};

struct Clipping {
  std::optional<double> value;
  std::optional<double> norm;  // Of each weight's gradient.
  std::optional<double> global_norm;
};

// What has been done of an epoch that a shuffle began, so that it can be finished after a stop.
struct EpochProgress {
  int64_t size = 0;  // Of the shuffle.
  int64_t steps = 0;
  int64_t examples = 0;
  double loss = 0;  // The sum of the steps'.
};

class TrainingConfiguration {
 public:
  // Each key of `changes` replaces that of `saved`. Either may be empty.
  TrainingConfiguration(std::string_view saved, std::string_view changes);

  // It is whole, and ND4J reads it.
  std::string to_json() const;

  Updater updater;
  bool keeps_updater = true;  // If not, what was saved of the updater's state and progress does not hold.
  std::vector<Penalty> penalties;
  Clipping clipping;
  bool minimizes = true;
  std::vector<std::string> losses;  // If empty, the graph's.
  std::vector<std::string> frozen;
  std::vector<std::string> sparse;  // Weights that change only where their gradients have entries.
  bool names_anew = false;          // Whether a user gave either of those lists, and not the file.
  uint64_t seed = 0;
  Progress progress;
  std::optional<EpochProgress> epoch;
  // How often each weight has been updated, which is less than the iteration count if it has been frozen.
  std::map<std::string, int64_t> weight_steps;

 private:
  std::string json_;
};

}  // namespace ndg::core

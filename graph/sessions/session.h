#pragma once

#include "graph/sessions/sequences.h"
#include "graph/sessions/stepper.h"
#include "libnd4j/threads.h"

namespace ndg::core {

struct SessionOptions {
  // Each pair names an input, and the output that feeds it at the next step. With none, the usual names are found.
  StatePairs state{};
  int64_t capacity = 0;  // This is the greatest length. With 0 there is no limit, and the caches grow as they fill.
  std::optional<DType> cache_dtype{};  // This may be a half type.
};

// A session runs a model step by step, and keeps its state between the steps. Threads that use one take turns. A call
// that fails leaves it as it was.
class Session {
 public:
  Session(std::shared_ptr<const Model> model, SessionOptions options);

  // This is as Model::run. The feeds are those of the new steps alone, since the session makes the masks and positions
  // that are not fed. With no output named, the results are the graph's outputs that are not state.
  NamedValues run(const NamedValues& feeds, const std::vector<std::string>& outputs, Profile* profile = nullptr,
                  const NamedValues& out = {});

  int64_t length() const;                // This is the length of the longest sequence.
  std::vector<int64_t> lengths() const;  // The list has each sequence's own, and is empty before the first step.
  void truncate(int64_t length);
  void reset();
  std::shared_ptr<Session> copy() const;
  // Returns copies of the state, by the names of its inputs. Feeding them to a new session restores it.
  NamedValues state();

 private:
  friend class Generation;
  class Use;

  static constexpr int64_t kNoToken = -1;

  // This is all that a step changes. A copy stays true while steps are taken, since those only add to the caches.
  struct Progress {
    Values held;  // These are the states, among the graph's inputs.
    Sequences sequences;
    // A sequence may end with a token that was chosen, and that the graph has not yet been fed, with these other
    // inputs.
    std::vector<int64_t> unread{};
    Values unread_feeds{};
  };

  Progress start() const;
  Values admitted(const NamedValues& feeds) const;
  const ValueInfo& input_info(size_t input) const;
  void check_room(int64_t slots) const;
  // Fills in the states. Returns whether a cache was fed.
  bool add_states(Values& inputs) const;
  int64_t length_of_caches(const Values& inputs) const;
  // Returns nothing for a graph that has no tokens. The sequences are started, if this is their first step.
  std::optional<NewTokens> read_tokens(const Values& inputs, bool is_restored, Sequences& sequences) const;
  void check_guessed_shapes(const NamedValues& feeds, const Values& before, const Values& after) const;
  void add_masks_and_positions(Values& inputs, const Sequences& sequences, const NewTokens& tokens);
  // Takes a step from `from`, whose inputs have their states. `tokens` is absent for a graph that has no such input.
  Values advance(Progress& from, Values inputs, const std::optional<NewTokens>& tokens, const ValueIds& wanted,
                 const Values& offered, Profile* profile);
  // Takes a step on token ids [batch, time], of which kNoToken is padding.
  Values feed_tokens(std::span<const int64_t> ids, int64_t batch, Values inputs, const ValueIds& wanted);
  void feed_unread();

  SessionOptions options_;
  std::shared_ptr<const Model> source_;
  std::shared_ptr<const Stepper> stepper_;
  StepMemory memory_;
  ReusedArrays made_;  // These are the inputs that the session makes.
  Progress progress_;
};

// This holds a session's turn, and its model's count of threads, for one call.
class Session::Use {
 public:
  explicit Use(const Session& session) : turn_(&session), limit_(session.source_->options().threads) {
    require(turn_.is_outermost(), "the session cannot be used from inside one of its own steps");
  }

 private:
  Turn turn_;
  ThreadLimit limit_;
};

}  // namespace ndg::core

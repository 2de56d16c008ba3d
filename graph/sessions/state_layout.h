// Finds what a graph's inputs and outputs mean to a session, by the names that exporters give them.
#pragma once

#include "graph/runtime/model.h"

namespace ndg::core {

using StatePairs = std::vector<std::pair<std::string, std::string>>;

// Returns the model in which the state's optional inputs are like any other. Without pairs, it adds those of optional
// inputs that have the usual names, as a DL4J network's do.
std::shared_ptr<const Model> with_state_as_inputs(std::shared_ptr<const Model> model, StatePairs& pairs);

// Inputs are given by their places among the graph's.
struct StateLayout {
  struct State {
    enum class Kind : uint8_t {
      Replaced,  // Each step gives a new one, as of an RNN's cell.
      Cache,     // Each step adds to it along an axis.
      Encoder    // The first step computes it, if it has an output. Otherwise it is fed once.
    };

    Kind kind;
    size_t input;
    ValueId output;
    int64_t axis = 0;
  };

  // With no pairs, the usual names are found.
  StateLayout(const Model& model, const StatePairs& pairs);

  bool has(State::Kind kind) const { return std::ranges::count(states, kind, &State::kind) > 0; }
  // Returns a state that is empty, or zeros. The sizes that may vary are taken from the inputs that are present,
  // and in a cache they are 0 if none of those has them.
  NDArray initial(const Model& model, const State& state, const Values& inputs) const;

  std::vector<State> states;
  ValueIds results;  // These are the graph's outputs that are not state.
  std::optional<size_t> tokens;
  // A session makes these four, unless they are fed.
  std::optional<size_t> mask;
  std::optional<size_t> positions;
  std::optional<size_t> cache_positions;
  std::optional<size_t> branch;
  // GroupQueryAttention keeps each sequence at the start of its row of the cache. Other graphs keep padding there too.
  bool is_compact = false;
  bool ignores_padding = false;        // Padding reaches no state, and moves no token's position.
  bool masks_only_new_tokens = false;  // A recurrent model has no use for the earlier ones.
};

}  // namespace ndg::core

// DL4J keeps all of a network's parameters in one vector, and all its updaters' state in another.
#pragma once

#include "formats/dl4j/network.h"

namespace ndg::core::dl4j {

int64_t parameter_count(const Network& network);
// Returns nothing if an updater's class is not ND4J's own.
std::optional<int64_t> state_count(const Network& network);

// The vectors have the right sizes. Up to 0.8, each parameter's state was a block of its own.
void set_parameters(Network& network, const NDArray& vector);
void set_updater_states(Network& network, const NDArray& vector, bool joins_blocks);

// These take the arrays from a graph that has the network's names.
NDArray joined_parameters(const Network& network, const Graph& graph);
NDArray joined_updater_states(const Network& network, const Graph& graph);

}  // namespace ndg::core::dl4j

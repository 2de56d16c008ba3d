// This translates between the training settings of DL4J's layers and a trainer's configuration.
#pragma once

#include "formats/dl4j/network.h"

namespace ndg::core::dl4j {

// Returns a parameter's updater as ND4J's JSON. It is NoOp for a statistic.
Json updater_of(const PlacedParameter& parameter);
std::string training_configuration(const Network& network);
// Writes a configuration's counts, updaters and penalties into the JSON that the network was built from. The
// network is of no use after that.
void apply_training_configuration(std::string_view configuration, const Network& network, Json& own);

}  // namespace ndg::core::dl4j

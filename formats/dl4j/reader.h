// This reads the zip that DL4J's ModelSerializer makes of a MultiLayerNetwork or a ComputationGraph.
#pragma once

#include "formats/loaded_graph.h"

namespace ndg::core::dl4j {

Graph read_graph(std::string_view bytes, const ReadOptions& options);

}  // namespace ndg::core::dl4j

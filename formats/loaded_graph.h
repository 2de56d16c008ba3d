#pragma once

#include "formats/systemml/files.h"

namespace ndg::core {

// This is what reading a graph gives, in any format.
struct LoadedGraph {
  Graph graph;
  systemml::Files files{};  // These are empty unless the graph reads, writes or prints, as a SystemML plan may.
};

}  // namespace ndg::core

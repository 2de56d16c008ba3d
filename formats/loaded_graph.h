#pragma once

#include "formats/systemml/files.h"

namespace ndg::core {

struct ReadOptions {
  bool allows_missing_ops = false;
  // These two are for a DL4J network. The first applies the zip's normalizer, and the second is a version of DL4J.
  bool normalizes = false;
  std::optional<std::string> saved_by{};
};

// This is what reading a graph gives, in any format.
struct LoadedGraph {
  Graph graph;
  systemml::Files files{};  // These are empty unless the graph reads, writes or prints, as a SystemML plan may.
};

}  // namespace ndg::core

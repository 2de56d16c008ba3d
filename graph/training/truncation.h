// Truncated backpropagation through time cuts long sequences into segments, and makes an update from each.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "graph/runtime/model.h"

namespace ndg::core {

enum class Origin : uint8_t;

struct Truncation {
  // Returns the feeds of each segment. Those that lack a time axis go whole to all.
  std::vector<NamedValues> segments_of(const NamedValues& feeds) const;

  int64_t length = 0;
  std::map<std::string, int64_t> time_axes;  // The keys are inputs.
  // Each pair names an optional input, and the value that feeds it in the next segment.
  std::vector<std::pair<std::string, std::string>> state;
};

Truncation read_truncation(nlohmann::ordered_json& json, Origin origin);

}  // namespace ndg::core

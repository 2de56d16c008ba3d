#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>

namespace ndg::core {

enum class Origin : uint8_t;

// This counts the iterations and epochs that have been done.
struct Progress {
  int64_t iterations = 0;
  int64_t epochs = 0;
};

using Schedule = std::function<double(const Progress&)>;

Schedule fixed_schedule(double value);

// Reads one of ND4J's schedules. A plain number is rewritten as a fixed one.
Schedule read_schedule(nlohmann::ordered_json& json, Origin origin);

}  // namespace ndg::core

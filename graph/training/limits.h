// These limit gradients before an update, and weights after it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ir/value.h"

namespace ndg::core {

enum class Origin : uint8_t;

struct Clipping {
  std::optional<double> value;
  std::optional<double> norm;  // This limits the norm of each weight's gradient.
  std::optional<double> global_norm;
};

// This is DL4J's limit on the gradients of one layer.
struct GradientNormalization {
  enum class Kind : uint8_t { RenormalizeTogether, RenormalizeEach, ClipElements, ClipTogether, ClipEach };

  Kind kind;
  double threshold;
  std::vector<std::string> weights;  // The gradient of a running statistic is what a step takes from it.
};

// A constraint sets a weight's negative elements to 0, or moves its Euclidean norms over some axes into a range.
struct Constraint {
  bool is_non_negative = false;
  Axes axes{};
  double low = 0;
  double high = 0;
  double rate = 1;  // This is the share of the way that a norm moves.
  double epsilon = 0;
};

Clipping read_clipping(nlohmann::ordered_json& json, Origin origin);
GradientNormalization read_normalization(nlohmann::ordered_json& json, Origin origin);
Constraint read_constraint(nlohmann::ordered_json& json, Origin origin);

Values clipped(Values gradients, const Clipping& clipping, Device device);
Values normalized(Values gradients, const GradientNormalization& normalization, Device device);
NDArray constrained(NDArray weight, const std::vector<Constraint>& constraints, Device device);
NDArray difference(const NDArray& a, const NDArray& b, Device device);

}  // namespace ndg::core

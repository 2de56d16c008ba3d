#pragma once

#include <map>
#include <optional>

#include "libnd4j/array/ndarray.h"

namespace ndg::core::dl4j {

// This takes (x - offset) / range, and moves 0 to `low` and 1 to `high`.
struct Scaling {
  NDArray offset;
  NDArray range;
  double low = 0;
  double high = 1;
  bool is_masked = true;  // Masked steps are then set to 0.
};

// The keys are places among the network's inputs and outputs.
struct Normalizer {
  std::map<size_t, Scaling> inputs;
  std::map<size_t, Scaling> outputs;
  std::optional<size_t> input_count;
};

// Reads normalizer.bin, as NormalizerSerializer writes it.
Normalizer read_normalizer(std::string_view bytes);

}  // namespace ndg::core::dl4j

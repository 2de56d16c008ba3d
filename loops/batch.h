// A batch runs one map over many sets of vectors in a few launches, as the update of a model's weights needs.
#pragma once

#include <vector>

#include "libnd4j/device.h"
#include "loops/program.h"

namespace ndg::core {

// A set has a vector for each of the program's inputs, and then one for each output. They are dense and of one length,
// and an output may be one of the inputs.
struct LoopBatch {
  size_t width() const { return addresses.size() / counts.size(); }

  Device device;                        // This is a GPU.
  std::vector<int64_t> counts{};        // Each set has its length here.
  std::vector<std::byte*> addresses{};  // The sets follow one another.
  // If this is set, the last output is one number. It becomes 1 if any result is not 0, and otherwise stays as it is.
  bool raises_flag = false;
};

void run_batch(const Program& program, const LoopBatch& batch);

}  // namespace ndg::core

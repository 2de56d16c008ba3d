// Copy elimination. A copy beside a loop becomes the strides at which that loop writes its result or reads its input.
#pragma once

#include <functional>

#include "graph/backends/kernel.h"
#include "ir/graph.h"
#include "loops/formula.h"

namespace ndg::core {

// A loop can change until the whole plan is known, and then loses its kernel, to be prepared again.
struct PlannedStep {
  struct Loop {
    std::string_view name;
    Program program;
    Shape shape;
    size_t input_count;  // The outputs are the operands after these.
    bool is_copy;
  };

  std::unique_ptr<Kernel> kernel;
  std::optional<Loop> loop;
  Values operands;
  const Node* node = nullptr;
};

// A temporary is an array that nothing outside the plan sees.
void eliminate_copies(std::vector<PlannedStep>& steps, const std::function<bool(const NDArray&)>& is_temporary);

}  // namespace ndg::core

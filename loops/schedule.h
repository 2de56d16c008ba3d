#pragma once

#include <vector>

#include "loops/program.h"

namespace ndg::core {

// A RowPass is one sweep over a row's elements. Each list holds instructions, in the order in which they run.
struct RowPass {
  std::vector<int> row_steps;      // These run once for the row, before the sweep.
  std::vector<int> element_steps;  // These run for each element.
  std::vector<int> reductions;     // These take in each element's values.
};

// A Schedule is the order in which both engines work through a program. A reduction that needs another's result waits
// for the next pass, and the last pass reduces nothing but computes the outputs.
struct Schedule {
  // If `keeps_elements`, a row is small enough for the values of one pass to be there in the next.
  Schedule(const Program& program, bool keeps_elements);

  std::vector<bool> is_row_value;
  std::vector<RowPass> passes;
  bool has_element_outputs = false;
};

}  // namespace ndg::core

#pragma once

#include <vector>

#include "loops/cpu/tile_kernels.h"
#include "loops/loop_nest.h"
#include "loops/schedule.h"

namespace ndg::core::cpu {

// One kernel call. A register holds one tile.
struct Step {
  enum class Kind : uint8_t {
    Fill,      // With `immediate`.
    Load,      // From `operand`.
    Position,  // Of `operand`.
    Spread,    // The values of rows, over their elements.
    Compute,   // Straight into `operand`, if there is one and its layout allows.
    Fold,      // Into the totals in `result`.
    Store,     // To `operand`.
  };

  Kind kind;
  int result = -1;
  std::array<int, 3> arguments{};
  int operand = -1;
  uint64_t immediate = 0;
  ComputeKernel compute = nullptr;
  LoadKernel load = nullptr;
  StoreKernel store = nullptr;
  FoldKernel fold = nullptr;
};
using Steps = std::vector<Step>;

// A program as kernel calls on as few registers as it needs, so that they stay in the first-level cache.
struct TileCode {
  struct Total {
    Step start;
    FoldKernel merge;  // Folds a row of partial totals in.
  };

  struct PassCode {
    Steps row_steps;
    Steps element_steps;
    std::vector<Total> totals;
  };

  Steps constants;  // Once for each thread.
  std::vector<PassCode> passes;
  Steps row_stores;
  int registers = 0;
};

TileCode compile(const Program& program, const Schedule& schedule, const LoopNest& nest, FoldDirection direction);

}  // namespace ndg::core::cpu

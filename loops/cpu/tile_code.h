#pragma once

#include <vector>

#include "loops/cpu/tile_kernels.h"
#include "loops/loop_nest.h"
#include "loops/schedule.h"

namespace ndg::core::cpu {

// A Step is one kernel call. A register holds one tile.
struct Step {
  enum class Kind : uint8_t {
    Fill,      // Fills the tile with `immediate`.
    Repeat,    // Fills the tile with the one element that `operand` has.
    Load,      // Loads the tile from `operand`.
    Position,  // Loads the positions that `operand` describes.
    Spread,    // Broadcasts each row's value over its elements.
    Compute,   // Writes straight into `operand`, if there is one and its layout allows.
    Fold,      // Folds the tile into the totals in `result`.
    Store,     // Stores the tile to `operand`.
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

// TileCode is a program as kernel calls, on as few registers as possible so that they stay in the L1 cache.
struct TileCode {
  struct Total {
    Step start;
    FoldKernel merge;  // This folds in a row of partial totals.
  };

  struct PassCode {
    Steps row_steps;
    Steps element_steps;
    std::vector<Total> totals;
  };

  Steps constants;  // These run once for each thread.
  std::vector<PassCode> passes;
  Steps row_stores;
  int registers = 0;
};

// In place, no element of a result is written before the inputs' elements at that index have been read.
TileCode compile(const Program& program, const Schedule& schedule, const LoopNest& nest, FoldDirection direction,
                 bool is_in_place);

}  // namespace ndg::core::cpu

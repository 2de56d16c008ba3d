#pragma once

#include "libnd4j/memory.h"
#include "loops/cpu/tile_code.h"
#include "loops/random_state.h"

namespace ndg::core::cpu {

// A rectangle of a loop nest.
struct Tile {
  Offsets offsets;  // Of its first element.
  const Dimension* across;
  const Dimension* down;
  int64_t width;
  int64_t rows;
};

// One thread's registers, and the interpreter that runs steps on them.
class TileMachine {
 public:
  // No tile has more than `capacity` elements.
  TileMachine(const TileCode& code, const LoopNest& nest, const Draw& draw, int64_t capacity, FoldDirection direction);

  void run(const Step& step, const Tile& tile);
  void run(const Steps& steps, const Tile& tile) {
    for (const Step& step : steps) run(step, tile);
  }
  std::byte* storage(int register_number) const { return memory_.data() + register_number * register_bytes_; }

 private:
  const LoopNest& nest_;
  Draw draw_;
  FoldDirection direction_;
  int64_t register_bytes_;
  Memory memory_;
  // Where each register's values are: in its storage, or in an array that holds them in the same form.
  SmallVector<const void*, 16> values_;
};

}  // namespace ndg::core::cpu

#pragma once

#include "libnd4j/memory.h"
#include "loops/cpu/tile_code.h"
#include "loops/random_state.h"

namespace ndg::core::cpu {

// A rectangle of a loop nest.
struct Tile {
  Offsets offsets{};  // Of its first element.
  const Dimension* across = nullptr;
  const Dimension* down = nullptr;
  int64_t width = 0;
  int64_t rows = 0;
};

// What holds for all the tiles of one launch.
struct Tiling {
  int64_t capacity;  // No tile has more elements.
  FoldDirection direction;
  bool goes_down;  // Whether a tile's successor is usually below it, not beside it.
};

// One thread's registers, and the interpreter that runs steps on them.
class TileMachine {
 public:
  TileMachine(const TileCode& code, const LoopNest& nest, const Draw& draw, const Tiling& tiling);
  ~TileMachine();
  TileMachine(const TileMachine&) = delete;
  TileMachine& operator=(const TileMachine&) = delete;

  void run(const Step& step, const Tile& tile);
  void run(const Steps& steps, const Tile& tile);
  // As run, for steps that sweep over arrays from tile to tile.
  void sweep(const Steps& steps, const Tile& tile);

  std::byte* storage(int register_number) const { return memory_.data() + register_number * register_bytes_; }

 private:
  struct Array {
    std::byte* data;
    int64_t element_size;
    bool holds_compute_type;
    bool bypasses_cache;  // It is an output too large to stay there.
  };

  Draw draw_;
  Tiling tiling_;
  bool prefetches_;
  SmallVector<Array, 12> arrays_;
  StreamKernel stream_ = nullptr;
  int64_t register_bytes_;
  Memory memory_;
  // Where each register's values are: in its storage, or in an array that holds them in the same form.
  SmallVector<const void*, 16> values_;
};

}  // namespace ndg::core::cpu

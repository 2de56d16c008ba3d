#pragma once

#include <variant>

#include "libnd4j/memory/memory.h"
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
  Tiling(const LoopNest& nest, int64_t tile_capacity, FoldDirection fold_direction, bool tiles_go_down);

  struct Array {
    int number;  // Among the launch's inputs and outputs.
    int64_t element_size;
    bool holds_compute_type;
    bool bypasses_cache;  // It is an output too large to stay there.
  };

  int64_t capacity;  // No tile has more elements.
  FoldDirection direction;
  bool goes_down;  // Whether a tile's successor is usually below it, not beside it.
  bool prefetches;
  SmallVector<Array, 12> operands;
  StreamKernel stream = nullptr;
};

// A step, with all that depends on its tile worked out.
struct KernelCall {
  struct Address {
    static constexpr int kRegisters = -1;
    static constexpr int kImmediate = -2;
    int array;
    int64_t offset;

    bool operator==(const Address&) const = default;
  };

  std::variant<ComputeKernel, LoadKernel, StoreKernel, FoldKernel> kernel;
  Address result;
  std::array<Address, 3> arguments;
  Block block;
  uint64_t immediate;
};

// The calls of a whole loop, for one so small that working them out would take longer than making them.
struct TileProgram {
  void run(std::byte* const* arrays, const Draw& draw) const;

  std::vector<KernelCall> calls;
  int64_t register_bytes = 0;
};

// One thread's registers, and the interpreter that runs steps on them.
class TileMachine {
 public:
  // Given a recording, it adds its calls to that and makes none.
  TileMachine(const TileCode& code, const Tiling& tiling, std::byte* const* arrays, const Draw& draw,
              TileProgram* unrolled = nullptr);
  ~TileMachine();
  TileMachine(const TileMachine&) = delete;
  TileMachine& operator=(const TileMachine&) = delete;

  void run(const Step& step, const Tile& tile);
  void run(const Steps& steps, const Tile& tile);
  // As run, for steps that sweep over arrays from tile to tile.
  void sweep(const Steps& steps, const Tile& tile);

  std::byte* storage(int register_number) const { return memory_ + register_number * register_bytes_; }

 private:
  using Address = KernelCall::Address;

  void emit(const KernelCall& call);

  const Tiling& tiling_;
  std::byte* const* arrays_;
  const Draw& draw_;
  TileProgram* unrolled_;
  int64_t register_bytes_;
  std::byte* memory_;
  // Where each register's values are: in its storage, or in an array that holds them in the same form.
  SmallVector<Address, 16> values_;
};

}  // namespace ndg::core::cpu

#pragma once

#include <variant>

#include "libnd4j/memory/memory.h"
#include "loops/cpu/tile_code.h"
#include "loops/random_state.h"

namespace ndg::core::cpu {

// A Tile is a rectangle of a loop nest.
struct Tile {
  Offsets offsets{};  // These are the offsets of the tile's first element.
  const Dimension* across = nullptr;
  const Dimension* down = nullptr;
  int64_t width = 0;
  int64_t rows = 0;
};

// A Tiling has the settings that all the tiles of one launch share.
struct Tiling {
  Tiling(const LoopNest& nest, int64_t tile_capacity, FoldDirection fold_direction, bool tiles_go_down);

  struct Array {
    int number;  // The launch's inputs are numbered first, and then its outputs.
    int64_t element_size;
    bool holds_compute_type;
    bool bypasses_cache;  // The array is an output that is too large to stay in the cache.
  };

  int64_t capacity;  // No tile has more elements.
  FoldDirection direction;
  bool goes_down;  // A tile's successor is usually below it, and not beside it.
  bool prefetches;
  SmallVector<Array, 12> operands;
  StreamKernel stream = nullptr;
};

// A KernelCall is a step whose addresses and sizes have been worked out for one tile.
struct KernelCall {
  struct Address {
    static constexpr int kRegisters = -1;
    static constexpr int kImmediate = -2;
    int64_t array;  // With padding after it, a copy would wait for the store of a narrower one.
    int64_t offset;

    bool operator==(const Address&) const = default;
  };

  std::variant<ComputeKernel, LoadKernel, StoreKernel, FoldKernel> kernel;
  Address result;
  std::array<Address, 3> arguments;
  Block block;
  uint64_t immediate;
};

// A TileProgram is a loop unrolled into its kernel calls. It serves a loop so small that working the calls out would
// take longer than making them.
struct TileProgram {
  void run(std::byte* const* arrays, const Draw& draw) const;

  std::vector<KernelCall> calls;
  int64_t register_bytes = 0;
};

// A TileMachine is one thread's registers, and the interpreter that runs steps on them.
class TileMachine {
 public:
  // If `unrolled` is given, the machine appends its calls to that and makes none.
  TileMachine(const TileCode& code, const Tiling& tiling, std::byte* const* arrays, const Draw& draw,
              TileProgram* unrolled = nullptr);
  ~TileMachine();
  TileMachine(const TileMachine&) = delete;
  TileMachine& operator=(const TileMachine&) = delete;

  void run(const Step& step, const Tile& tile);
  void run(const Steps& steps, const Tile& tile);
  // Does what run does, and prefetches the next tile.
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
  // A register's values are in its storage, or in an array that holds them in the same form.
  SmallVector<Address, 16> values_;
};

}  // namespace ndg::core::cpu

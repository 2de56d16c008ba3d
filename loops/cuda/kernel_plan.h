#pragma once

#include <string>

#include "libnd4j/cuda_driver.h"
#include "loops/loop_nest.h"

namespace ndg::core::cuda {

using OutputSet = std::bitset<32>;

// How a thread reaches its lanes' elements of an operand.
enum class Access : uint8_t {
  Uniform,  // They are all the same one.
  Vector,   // They are contiguous and aligned.
  Strided,
  Staged,  // The operand is transposed, so its tile goes through shared memory.
};

// What a kernel is specialised for, apart from its program. It holds no size or stride.
struct KernelLayout {
  int block = 256;
  int kept_loops = 1;
  int reduced_loops = 0;
  int lanes = 1;      // Neighbouring elements that one thread handles,
  int lane_loop = 0;  // along this loop,
  int ragged = 0;     // whose size they may not divide.
  int wide_index = 0;
  int tile = 0;  // The side of a staged tile, if there is any.
  int team_low = 1;
  int team_high = 1;
  int items = 1;     // Trips that a thread takes at a time.
  int resident = 0;  // Whether those cover the row, which then stays in registers from pass to pass.
  int chunked = 0;
  uint32_t summed = 0;  // Outputs of which a team stores only the sum over its rows.

  int row_lanes() const { return lane_loop == 0 ? lanes : 1; }
  int members() const { return team_high / team_low; }
};

// How one launch is spread over threads.
struct KernelPlan {
  static constexpr int64_t kMaxResidentRowLength = 8192;  // In any layout.

  KernelPlan(const Program& program, LoopNest& nest, int multiprocessors, OutputSet summed = {});

  // Equal for launches that can share a kernel.
  std::string signature(const Program& program) const;

  KernelLayout layout;
  SmallVector<Access, 12> access;
  SmallVector<const Dimension*> loops;  // Kept, then reduced.
  SmallVector<int64_t> trips;           // For each loop.
  int64_t kept_trips = 1;
  int64_t reduced_trips = 1;
  int64_t blocks = 1;
  int64_t chunks = 1;

 private:
  void plan_lanes(const Program& program, const LoopNest& nest);
  void plan_tiles(const LoopNest& nest);
  void plan_teams(const Program& program, int multiprocessors);
};

}  // namespace ndg::core::cuda

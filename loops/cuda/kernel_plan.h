#pragma once

#include <string>

#include "libnd4j/cuda_driver.h"
#include "loops/loop_nest.h"

namespace ndg::core::cuda {

using OutputSet = std::bitset<32>;

// An Access says how a thread reaches its lanes' elements of an operand.
enum class Access : uint8_t {
  Uniform,  // All the lanes read one element.
  Vector,   // The elements are contiguous and aligned.
  Strided,
  Staged,  // The operand is transposed, so its tile goes through shared memory.
};

// The JIT specialises a kernel for its program and its layout. The layout holds no size or stride.
struct KernelLayout {
  int block = 256;
  int kept_loops = 1;
  int reduced_loops = 0;
  int lanes = 1;      // One thread handles this many neighbouring elements.
  int lane_loop = 0;  // The lanes lie along this loop.
  int ragged = 0;     // The lanes do not divide that loop's size.
  int wide_index = 0;
  int tile = 0;      // This is the side of a tile in shared memory, or 0 if there is none.
  int team_low = 1;  // formula_kernel.cuh says what a team is.
  // Unless the team is fixed, its size comes with the launch, so that rows of many lengths share a kernel.
  int max_team_high = 1;
  int has_fixed_team = 0;
  int items = 1;     // A thread takes this many trips at a time.
  int resident = 0;  // Those trips cover the row, which stays in registers from pass to pass.
  int chunked = 0;
  int stores_early = 0;     // No element of an output needs a total, so they are stored by the sweep that reduces.
  int sums_in_float32 = 0;  // A thread adds up its own few terms in float32, as they come from half types.
  int batched = 0;          // The launch serves many sets of vectors, as a LoopBatch has them.
  uint32_t summed = 0;      // For each output in this set, a team stores only the sum over its rows.
  // These operands are the same for all of a thread's items, as a vector of channels is for the pixels of an NHWC
  // image. The thread loads them, and computes what follows from them alone, only once.
  uint32_t invariant = 0;
  // These inputs are the same for each of many rows, as a norm's gain is. They come from the L1 cache, so they neither
  // limit the lanes nor are loaded ahead.
  uint32_t shared_by_rows = 0;

  int row_lanes() const { return lane_loop == 0 ? lanes : 1; }
  bool is_invariant(size_t operand) const { return operand < OutputSet().size() && OutputSet(invariant)[operand]; }
  bool is_shared_by_rows(size_t operand) const {
    return operand < OutputSet().size() && OutputSet(shared_by_rows)[operand];
  }
  // Each lane of a reduction across rows has totals of its own, which leave room for few blocks on an SM.
  bool has_many_totals() const { return reduced_loops > 0 && row_lanes() > 1; }
};

// A KernelPlan spreads one launch over the GPU's threads.
struct KernelPlan {
  static constexpr int64_t kMaxResidentRowLength = 8192;  // A row of this length fits in registers in any layout.
  static constexpr int kThreadsWithManyTotals = 512;      // This many of those are to fit on an SM.

  KernelPlan(const Program& program, LoopNest& nest, int multiprocessors, OutputSet summed = {});

  // Launches with equal signatures can share a kernel, so this is the JIT cache's key.
  std::string signature(const Program& program) const;

  int members() const { return team_high / layout.team_low; }

  KernelLayout layout;
  SmallVector<Access, 12> access;
  SmallVector<const Dimension*> loops;  // The kept loops come first, and then the reduced ones.
  SmallVector<int64_t> trips;           // Each loop has one count.
  int64_t kept_trips = 1;
  int64_t reduced_trips = 1;
  int64_t blocks = 1;
  int64_t chunks = 1;
  int team_high = 1;

 private:
  void find_invariants(const Program& program, const LoopNest& nest, int multiprocessors);
  void find_shared_by_rows(const LoopNest& nest, int multiprocessors);
  void plan_lanes(const Program& program, const LoopNest& nest);
  void plan_columns(int multiprocessors);
  void plan_tiles(const LoopNest& nest);
  void plan_teams(const Program& program, const LoopNest& nest, int multiprocessors);
  void plan_resident_rows(const Program& program);
  void plan_streamed_rows(const Program& program, const LoopNest& nest, int multiprocessors);
};

}  // namespace ndg::core::cuda

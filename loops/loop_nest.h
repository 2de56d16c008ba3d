#pragma once

#include <optional>
#include <span>

#include "libnd4j/array/view.h"
#include "loops/program.h"

namespace ndg::core {

using Offsets = SmallVector<int64_t, 12>;  // Each operand has one offset, which counts elements.

struct Dimension {
  int64_t size = 1;
  Offsets strides;
};
using Dimensions = SmallVector<Dimension, 3>;

// An Operand is an array that a program reads or writes, or a Position, which has strides but no data.
struct Operand {
  std::byte* data;
  DType dtype;
  bool is_position;
  int number = 0;  // The inputs are numbered first, and then the outputs.
};

// A LoopNest reorders and coalesces the axes into the fewest loops that visit a shape in its operands' memory order.
// Both lists go from fastest to slowest, and are padded with loops of size 1 so that `kept` has two or more and
// `reduced` one or more.
struct LoopNest {
  LoopNest(const Program& program, const Shape& shape, std::span<const View> inputs, std::span<const View> outputs);

  // Returns whether neighbours along `a` are closer in memory than neighbours along `b`.
  bool is_faster(const Dimension& a, const Dimension& b) const;
  // If an operand is laid out against the outputs, moves its fastest loop to kept[1] and returns true.
  bool pair_transposed_loop();
  // Returns whether kept[1] is this operand's faster loop of the first two.
  bool is_transposed(size_t operand) const;

  size_t output_operand(size_t output) const { return first_output + output; }

  SmallVector<Operand, 12> operands;  // These are in the order of their instructions, and the outputs come last.
  std::vector<int> operand_of;        // This maps each Input and Position instruction to its operand.
  size_t first_output = 0;
  Dimensions kept;
  Dimensions reduced;
};

int64_t trip_count(std::span<const Dimension> loops);
inline std::span<const Dimension> loops_from(const Dimensions& loops, size_t first) {
  return {loops.data() + first, loops.size() - first};
}

// Moves `offsets` by `steps` along one loop, or to trip number `trip` of several.
void advance(Offsets& offsets, const Dimension& loop, int64_t steps);
void advance(Offsets& offsets, std::span<const Dimension> loops, int64_t trip);

}  // namespace ndg::core

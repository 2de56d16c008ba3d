#include "loops/loop_nest.h"

#include <algorithm>
#include <cstdlib>

namespace ndg::core {
namespace {

// Shorter loops than this gain nothing from blocking: their lines stay in the cache anyway.
constexpr int64_t kMinBlockedLoopLength = 8;

Strides position_strides(const Shape& shape, AxisSet axes) {
  Strides strides(shape.size(), 0);
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (!axes[axis]) continue;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool continues(const Dimension& inner, const Dimension& outer) {
  return std::ranges::equal(inner.strides, outer.strides, [&](int64_t a, int64_t b) { return a * inner.size == b; });
}

// Operands may disagree about the order, so this is an insertion sort, which needs no consistent one.
void sort_and_merge(Dimensions& loops, const LoopNest& nest) {
  for (size_t i = 1; i < loops.size(); ++i) {
    for (size_t j = i; j > 0 && nest.is_faster(loops[j], loops[j - 1]); --j) std::swap(loops[j], loops[j - 1]);
  }
  for (size_t i = 1; i < loops.size();) {
    if (continues(loops[i - 1], loops[i])) {
      loops[i - 1].size *= loops[i].size;
      loops.erase(loops.begin() + static_cast<ptrdiff_t>(i));
    } else {
      ++i;
    }
  }
}

}  // namespace

LoopNest::LoopNest(const Program& program, const Shape& shape, std::span<const View> inputs,
                   std::span<const View> outputs)
    : operand_of(program.instructions.size()) {
  Dimensions axes(shape.size());
  const auto add = [&](const Operand& operand, const Strides& strides) {
    operands.push_back(operand);
    for (size_t axis = 0; axis < shape.size(); ++axis) axes[axis].strides.push_back(strides[axis]);
  };
  const auto add_array = [&](const View& view, size_t number) {
    add({view.data, view.dtype, false, static_cast<int>(number)}, broadcast_strides(view.shape, view.strides, shape));
  };
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const Instruction& instruction = program.instructions[i];
    operand_of[i] = static_cast<int>(operands.size());
    if (instruction.primitive == Primitive::Input) add_array(inputs[instruction.immediate], instruction.immediate);
    if (instruction.primitive == Primitive::Position) {
      add({nullptr, DType::Int64, true}, position_strides(shape, instruction.immediate));
    }
  }
  first_output = operands.size();
  for (size_t i = 0; i < outputs.size(); ++i) add_array(outputs[i], inputs.size() + i);

  for (size_t axis = shape.size(); axis-- > 0;) {
    axes[axis].size = shape[axis];
    if (shape[axis] != 1) (program.reduced_axes[axis] ? reduced : kept).push_back(std::move(axes[axis]));
  }
  sort_and_merge(kept, *this);
  sort_and_merge(reduced, *this);
  const Dimension single{.size = 1, .strides = Offsets(operands.size(), 0)};
  kept.resize(std::max<size_t>(kept.size(), 2), single);
  reduced.resize(std::max<size_t>(reduced.size(), 1), single);
}

// The first array that moves along both loops decides. Outputs are asked first, unless they are only a reduction's.
bool LoopNest::is_faster(const Dimension& a, const Dimension& b) const {
  const size_t first = reduced.empty() ? first_output : 0;
  for (size_t turn = 0; turn < operands.size(); ++turn) {
    const size_t i = (first + turn) % operands.size();
    const int64_t along_a = std::abs(a.strides[i]);
    const int64_t along_b = std::abs(b.strides[i]);
    if (!operands[i].is_position && along_a != 0 && along_b != 0 && along_a != along_b) return along_a < along_b;
  }
  return false;
}

bool LoopNest::is_transposed(size_t operand) const {
  return !operands[operand].is_position && std::abs(kept[1].strides[operand]) == 1 &&
         std::abs(kept[0].strides[operand]) > 1;
}

bool LoopNest::pair_transposed_loop() {
  for (size_t loop = 1; loop < kept.size(); ++loop) {
    if (std::min(kept[0].size, kept[loop].size) < kMinBlockedLoopLength) continue;
    std::swap(kept[1], kept[loop]);
    for (size_t operand = 0; operand < first_output; ++operand) {
      if (is_transposed(operand)) return true;
    }
    std::swap(kept[1], kept[loop]);
  }
  return false;
}

int64_t trip_count(std::span<const Dimension> loops) {
  int64_t count = 1;
  for (const Dimension& loop : loops) count *= loop.size;
  return count;
}

void advance(Offsets& offsets, const Dimension& loop, int64_t steps) {
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += steps * loop.strides[i];
}

void advance(Offsets& offsets, std::span<const Dimension> loops, int64_t trip) {
  for (const Dimension& loop : loops) {
    if (trip == 0) return;
    advance(offsets, loop, trip % loop.size);
    trip /= loop.size;
  }
}

}  // namespace ndg::core

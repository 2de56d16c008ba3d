#include "loops/cpu/row_search.h"

#include <algorithm>

#include "libnd4j/threads.h"
#include "loops/cpu/tile_kernels.h"
#include "loops/dispatch.h"
#include "loops/first_position.h"
#include "loops/loop_nest.h"

namespace ndg::core::cpu {
namespace {

constexpr int64_t kBlock = 32;
// A row is never shared between threads, so a few long ones are better off in the formula's chunks.
constexpr int64_t kEnoughRows = 64;
constexpr int64_t kElementsPerThread = 1 << 16;

bool is_same_value(const Program& a, int in_a, const Program& b, int in_b) {
  const Instruction& first = a.instructions[in_a];
  const Instruction& second = b.instructions[in_b];
  return first.primitive == second.primitive && first.dtype == second.dtype && first.immediate == second.immediate &&
         std::ranges::equal(first.arguments(), second.arguments(),
                            [&](int x, int y) { return is_same_value(a, x, b, y); });
}

bool finds_first_extreme(const Program& program, DType dtype, Primitive extreme) {
  Formula formula;
  formula.reduce_over(program.reduced_axes);
  const Expr x = formula.input(0, dtype);
  const Program search =
      formula.finish({first_position(x, Formula::reduce(extreme, x), formula.position(program.reduced_axes))});
  return is_same_value(program, program.outputs[0], search, search.outputs[0]);
}

// Whole blocks are passed over by a loop with no branch, which the compiler vectorises.
template <typename T, typename Predicate>
int64_t find_first(const T* row, int64_t length, Predicate matches) {
  int64_t at = 0;
  for (; at + kBlock < length; at += kBlock) {
    int found = 0;
#pragma GCC unroll 1  // Unrolled early, the loop would not be vectorised.
    for (int64_t i = 0; i < kBlock; ++i) found |= matches(row[at + i]) ? -1 : 0;
    if (found != 0) break;
  }
  return std::find_if(row + at, row + length, matches) - row;
}

template <typename T>
int64_t position_of_extreme(const std::byte* first, int64_t length, FoldKernel fold) {
  const T* row = reinterpret_cast<const T*>(first);
  T extreme = row[0];
  fold(&extreme, row, length, 1);
  if (extreme != extreme) return find_first(row, length, [](T x) { return x != x; });
  return find_first(row, length, [extreme](T x) { return x == extreme; });
}

}  // namespace

std::function<void(std::byte* const*)> prepare_row_search(const Program& program, const Launch& launch) {
  if (!program.uses(Primitive::Position) || launch.inputs.size() != 1 || launch.outputs.size() != 1) return {};
  const DType dtype = launch.inputs[0].dtype;
  const Primitive extreme = program.uses(Primitive::ReduceMax) ? Primitive::ReduceMax : Primitive::ReduceMin;
  if (dtype != compute_type(dtype) || !finds_first_extreme(program, dtype, extreme)) return {};

  const LoopNest nest(program, launch.shape, launch.inputs, launch.outputs);
  const int64_t rows = trip_count(loops_from(nest.kept, 0));
  const int64_t length = nest.reduced[0].size;
  const size_t input = nest.operands[0].is_position ? 1 : 0;
  const Offsets& steps = nest.reduced[0].strides;
  if (nest.reduced.size() != 1 || steps[0] != 1 || steps[1] != 1 || length < kBlock || rows < kEnoughRows) return {};

  const FoldKernel fold = fold_kernel(extreme, dtype, FoldDirection::AlongRows);
  const auto search = with_compute_type(dtype, []<typename T>(T) { return &position_of_extreme<T>; });
  return [=](std::byte* const* arrays) {
    parallel_for(rows, ceil_divide(kElementsPerThread, length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        Offsets offsets(nest.operands.size(), 0);
        advance(offsets, loops_from(nest.kept, 0), row);
        reinterpret_cast<int64_t*>(arrays[1])[offsets[nest.first_output]] =
            search(arrays[0] + offsets[input] * size_of(dtype), length, fold);
      }
    });
  };
}

}  // namespace ndg::core::cpu

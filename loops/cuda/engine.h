#pragma once

#include "loops/cuda/kernel_plan.h"
#include "loops/loops.h"

namespace ndg::core::cuda {

// Queues the program on the launch's GPU, as a kernel generated for its dtypes and layouts.
void run(const Program& program, const Launch& launch);
// See ParallelJit. Of the views' addresses, only the alignment counts.
void precompile(const Program& program, const Launch& launch);

// For a reduction over trailing axes, of whose float32 outputs some are wanted only for their sums over the rows. Those
// get just `count` rows, which have the same sums; their views are of the whole shape all the same. The count is 0 if
// that would save little, or the rows are too long.
int64_t count_partial_sums(const Program& program, const Launch& launch, OutputSet summed);
void run_with_partial_sums(const Program& program, const Launch& launch, OutputSet summed, int64_t count);

}  // namespace ndg::core::cuda

#pragma once

#include "loops/batch.h"
#include "loops/cuda/kernel_plan.h"
#include "loops/loops.h"

namespace ndg::core::cuda {

// Queues the program on the launch's GPU, as a kernel that the JIT generates for its dtypes and layouts.
void run(const Program& program, const Launch& launch);
// Starts to compile the launch's kernel under a ParallelJit. Only the alignment of the views' addresses matters.
void precompile(const Program& program, const Launch& launch);

// Each launch serves many of the batch's sets, of which there is at least one.
void run_batch(const Program& program, const LoopBatch& batch);

// These two serve a reduction over trailing axes, some of whose float32 outputs are wanted only for their sums over the
// rows. Such an output gets just `count` rows of partial sums, though its view has the whole shape. The count is 0 if
// that would save little, or the rows are too long.
int64_t count_partial_sums(const Program& program, const Launch& launch, OutputSet summed);
void run_with_partial_sums(const Program& program, const Launch& launch, OutputSet summed, int64_t count);

}  // namespace ndg::core::cuda

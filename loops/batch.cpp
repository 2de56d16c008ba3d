#include "loops/batch.h"

#include "loops/cuda/engine.h"

namespace ndg::core {

void run_batch(const Program& program, const LoopBatch& batch) {
  if (!batch.counts.empty()) cuda::run_batch(program, batch);
}

}  // namespace ndg::core

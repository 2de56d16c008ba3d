// Finds out which keys the masks of attention hide, so that the kernels can skip them.
#pragma once

#include "graph/backends/plan_context.h"
#include "helpers/cuda/attention/attention.h"

namespace ndg::core::cuda_backend {

// These are the inputs of fused_attention, of which the second may be absent.
struct AttentionMasks {
  // Returns nothing unless the masks are constants that only hide the keys outside a band. Any others stay as they are.
  std::optional<helpers::cuda::Band> band(const PlanContext& context) const;
  // Returns the ranges that Attention describes, as [3, batch..., queries, 1]. The step that finds them is shared by
  // all the nodes with these masks. The result is absent if that step would cost more than it saves.
  Value ranges(PlanContext& context) const;

  NDArray bias;
  Value kept;
  Shape scores;
};

}  // namespace ndg::core::cuda_backend

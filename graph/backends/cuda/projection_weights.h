#pragma once

#include "graph/backends/plan_context.h"
#include "helpers/cuda/gemm/weight_tiles.h"

namespace ndg::core::cuda_backend {

// These are the weights of a projection as one array on the GPU. Constants are there once, for any count of rows, and
// stay as small as the file had them.
struct ProjectionWeights {
  NDArray array;
  helpers::cuda::TileFormat format;
  std::shared_ptr<const void> owner{};  // A kernel keeps this, so that other plans find the same array.
};

// The parts are [depth, columns], and will multiply rows of this dtype.
ProjectionWeights projection_weights(PlanContext& context, const Values& parts, DType dtype);

}  // namespace ndg::core::cuda_backend

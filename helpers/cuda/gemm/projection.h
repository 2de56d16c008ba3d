// A product of a few rows with a matrix of weights, as the op fused_projection describes it.
#pragma once

#include "helpers/cuda/gemm/weight_tiles.h"
#include "helpers/epilogue.h"

namespace ndg::core::helpers::cuda {

// A longer row does not fit in the registers of the block that would norm it.
inline constexpr int64_t kMaxNormedDepth = 1 << 15;

struct Projection {
  View x;  // This is [rows, depth]. The bias, the residual and the result are of its dtype, and dense.
  TileFormat format;
  bool is_normed;
  float epsilon;
  Activation activation;
  bool is_gated;
  // The weights and the gain can then be read while earlier kernels still run.
  bool has_constant_weights;
};

// These are a projection's other operands. The gain is float32, and the last three may be null.
struct ProjectionAddresses {
  const std::byte* weights;
  std::byte* result;
  const std::byte* gain;
  const std::byte* bias;
  const std::byte* residual;
};

bool supports_projection(int64_t depth, int64_t columns, const Activation& activation);
// With more rows than this, cuBLASLt is faster, even if codes must first be widened for it.
int64_t max_projected_rows(DType dtype, const TileFormat& format);
// See ParallelJit.
void precompile(Device device, const Projection& problem);
void project(Device device, const Projection& problem, const ProjectionAddresses& addresses);

}  // namespace ndg::core::helpers::cuda

// Plans a GEMM together with the steps that follow it. That is one kernel of ours, or else cuBLASLt and a loop.
#pragma once

#include "graph/backends/plan_context.h"
#include "helpers/cuda/gemm/gemm_steps.h"
#include "helpers/problems.h"

namespace ndg::core::cuda_backend {

using helpers::cuda::GemmStep;

// The arrays may have any strides. The factors are both of bytes, or else `b` is converted to the dtype of `a`.
struct SteppedGemm {
  void add(const GemmStep& step, const Values& its_operands = {});
  void add_if_present(GemmStep::Kind kind, const Value& operand);

  NDArray a;       // It is [rows, depth].
  NDArray b;       // It is [depth, columns].
  NDArray result;  // It is [rows, columns], or half as wide after a gate.
  helpers::cuda::GemmSteps steps{};
  Values operands{};
  // With a window that the Hopper kernel takes, `a` is an image and the depth is as GemmViews has them.
  std::optional<helpers::Window> window{};
  Value gate{};  // It is as GemmViews has it, and may be absent.
  // The kernel keeps these alive, so that other plans find the constants that were packed for it.
  std::vector<std::shared_ptr<const void>> owners{};
};

// Tells whether our Hopper kernel could multiply factors of this dtype into so many columns.
bool fits_hopper_gemm(Device device, DType dtype, int64_t columns);

// The name is what a profile shows.
void plan_gemm(std::string_view name, PlanContext& context, SteppedGemm gemm);

}  // namespace ndg::core::cuda_backend

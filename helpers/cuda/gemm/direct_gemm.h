// Our GEMM for shallow factors of a half type, which memory bounds. It needs Ampere or later.
#pragma once

#include <string>

#include "helpers/cuda/gemm/gemm_steps.h"
#include "helpers/cuda/gemm/gemm_views.h"
#include "helpers/cuda/launch.h"

namespace ndg::core::helpers::cuda {

class DirectGemm {
 public:
  static constexpr int64_t kMaxDepth = 56;

  static bool runs_on(Device device);

  // There is one matrix of weights, whose sizes are multiples of 8. The steps are a bias, a residual and an activation,
  // in that order, or only some of those.
  DirectGemm(Device device, const GemmViews& layout, GemmSteps steps);

  // The views must be aligned, and have no window.
  void run(const GemmViews& views) const;

 private:
  Device device_;
  GemmSteps steps_;
  Activation activation_;
  Grid grid_{};
  std::string type_;
};

}  // namespace ndg::core::helpers::cuda

// Our GEMM for Hopper's tensor cores, which multiplies half types, float8 or 8-bit integers and applies any steps.
#pragma once

#include <string>

#include "helpers/cuda/gemm/gemm_steps.h"
#include "helpers/cuda/gemm/gemm_views.h"
#include "helpers/cuda/launch.h"

namespace ndg::core::helpers::cuda {

class HopperGemm {
 public:
  // The bytes of a row of either factor, and the result's columns, must be multiples of these.
  static constexpr int64_t kDepthBytes = 16;
  static constexpr int64_t kColumnMultiple = 8;
  static constexpr int64_t kTapBytes = 128;
  // TMA's coordinates and the count of tiles have 32 bits.
  static constexpr int64_t kMaxSize = 1 << 30;

  static bool runs_on(Device device);
  static bool takes(const Window& window);
  // Tells whether the kernel gives a step's float32 result, and does not only come near enough for a half type.
  static bool is_exact(const GemmStep& step);

  // The views need no addresses. Unless it `is_exact`, it quantises by multiplying with the scale's reciprocal.
  HopperGemm(Device device, const GemmViews& layout, GemmSteps steps, bool is_exact);

  // The views must be aligned, and have no gate.
  void run(const GemmViews& views) const;

 private:
  Device device_;
  GemmSteps steps_;
  int64_t tile_rows_ = 0;
  Grid grid_{};
  std::string type_;
};

}  // namespace ndg::core::helpers::cuda

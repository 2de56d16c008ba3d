// A convolution of few filters in each group, by the kernel of narrow_conv.cuh.
#pragma once

#include <string>

#include "helpers/cuda/launch.h"
#include "helpers/epilogue.h"
#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

// The images may have up to kMaxElements.
bool fits_narrow_conv(DType dtype, const Window& window, int64_t groups, const Shape& weights);

// All the arrays are in NHWC. The input and the output may have gaps of whole vectors between their pixels.
class NarrowConv {
 public:
  // The views need only their layouts.
  NarrowConv(Device device, Convolution problem, const Activation& activation, bool has_residual);

  void run(View input, View weights, const Epilogue& epilogue, View output) const;

 private:
  Device device_;
  Convolution problem_;
  Shape tile_;  // It counts examples, rows and columns.
  Grid grid_{};
  std::string type_;
};

}  // namespace ndg::core::helpers::cuda

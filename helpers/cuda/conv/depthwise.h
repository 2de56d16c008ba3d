// Depthwise convolution along one or two axes, by the register-tiled kernel of depthwise.cuh.
#pragma once

#include "helpers/epilogue.h"
#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

// Tells whether a thread's registers can hold such a filter. The images may have up to kMaxElements.
bool fits_depthwise_kernel(DType dtype, const Window& window);

// The input and the output may have any strides, and the residual is dense. The weights are dense, and in NHWC their
// filters come last.
class Depthwise {
 public:
  // The views need only their layouts.
  Depthwise(Device device, Convolution problem, const Activation& activation, bool has_residual, bool has_sums);

  // Returns how many threads share one channel of an example.
  int64_t strips() const { return down_.tiles * across_.tiles; }
  void precompile() const;
  // `sums` is [examples, strips, channels], and gets the sum of each strip's results.
  void run(const std::byte* input, const std::byte* weights, const Epilogue& epilogue, std::byte* output,
           std::byte* sums = nullptr) const;

 private:
  // These are the fields of depthwise.cuh's TiledAxis.
  struct TiledAxis {
    int64_t inputs, outputs, tile, tiles, dilation, padding;
  };

  TiledAxis tiled(size_t axis, int64_t tile) const;
  std::string type(int64_t lanes) const;

  Device device_;
  Convolution problem_;  // It has two spatial axes.
  Activation activation_;
  bool has_residual_;
  bool has_sums_;
  int64_t lanes_;
  TiledAxis down_{};
  TiledAxis across_{};
};

}  // namespace ndg::core::helpers::cuda

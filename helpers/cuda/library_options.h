// How cuBLASLt and cuDNN are to run a GEMM or a convolution.
#pragma once

#include <functional>
#include <string>

#include "helpers/epilogue.h"
#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

// NVIDIA's libraries apply a bias, a residual, and ReLU or the tanh form of GELU.
inline bool libraries_take(const Activation& activation) {
  return activation.is_none() || activation.is_relu() || activation.kind == Activation::Kind::GeluTanh;
}

// Gives the fastest of `count` algorithms for a problem. run(i) queues one, or returns false if it does not work.
using Tuner = std::function<size_t(const std::string& problem, size_t count, const std::function<bool(size_t)>& run)>;

struct LibraryOptions {
  Epilogue epilogue{};  // It has no scale or shift, and an activation that the libraries take.
  bool allows_tf32 = false;
  Tuner tuner{};               // Without one, the library's first suggestion is taken.
  bool widens_result = false;  // A product of two single matrices is stored as float32 for halves, and int32 for int8.

  LibraryOptions without_epilogue() const { return {{}, allows_tf32, tuner}; }
};

// The autotuner times each algorithm, and keeps its choice in the kernel cache.
Tuner tuner_for(Device device);

// This serves where a library cannot fuse the epilogue. Both views are dense in one order, with the channels on
// `channel_axis`.
void apply_epilogue(Device device, const Epilogue& epilogue, const View& totals, int64_t channel_axis,
                    const View& result);

}  // namespace ndg::core::helpers::cuda

// What a plan may ask of a product or a convolution on CUDA, beyond what a single op does.
#pragma once

#include <functional>
#include <string>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::cuda {

enum class Activation : uint8_t { None, Relu, GeluTanh };

// result = activation(total + bias + residual). Both are of the result's dtype, and either may be null.
struct Epilogue {
  std::byte* bias = nullptr;      // For each column or channel.
  std::byte* residual = nullptr;  // Laid out as the result is.
  Activation activation = Activation::None;

  bool is_empty() const { return bias == nullptr && residual == nullptr && activation == Activation::None; }
};

// Gives the fastest of `count` algorithms for a problem. run(i) queues one, or returns false if it does not work.
using Tuner = std::function<size_t(const std::string& problem, size_t count, const std::function<bool(size_t)>& run)>;

struct LibraryOptions {
  Epilogue epilogue{};
  bool allows_tf32 = false;
  Tuner tuner{};  // Without one, the library's first suggestion is taken.

  LibraryOptions without_epilogue() const { return {{}, allows_tf32, tuner}; }
};

// It times each algorithm, and keeps its choice in the kernel cache.
Tuner tuner_for(Device device);

// For where a library cannot do it on the way. Both views are dense in one order, with the channels on `channel_axis`.
void run_epilogue(Device device, const Epilogue& epilogue, const View& totals, int64_t channel_axis,
                  const View& result);

}  // namespace ndg::core::helpers::cuda

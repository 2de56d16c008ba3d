// What the CUDA module offers beyond the driver: the work that NVIDIA's libraries do.
#pragma once

#include <functional>

#include "helpers/problems.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core::helpers::cuda {

// Lends one block of device memory until the call that was given it returns.
using Allocator = std::function<void*(size_t bytes)>;

// Those that return false have found no algorithm for the problem, and done nothing.
class Backend : public CudaDriver {
 public:
  virtual void multiply(const Product& product, const Allocator& workspace) = 0;
  // The padding is the same on both sides.
  virtual bool convolve(const Convolution& convolution, const Allocator& workspace) = 0;
  // Likewise, and there is no dilation.
  virtual bool average(const Pooling& pooling) = 0;
};

inline Backend& backend(Device device) { return static_cast<Backend&>(cuda_driver(device)); }

class Workspace {
 public:
  explicit Workspace(Device device) : device_(device) {}

  Allocator allocator() {
    return [this](size_t bytes) {
      memory_ = Memory(device_, bytes);
      return memory_.data();
    };
  }

 private:
  Device device_;
  Memory memory_;
};

}  // namespace ndg::core::helpers::cuda

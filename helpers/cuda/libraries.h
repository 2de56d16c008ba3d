// What the CUDA module offers beyond the driver: the work that NVIDIA's libraries do.
#pragma once

#include <functional>
#include <optional>

#include "helpers/cuda/library_options.h"
#include "helpers/problems.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core::helpers::cuda {

struct Attention;
struct AttentionGradients;

// Lends one block of device memory until it is called again, or the call that was given it returns.
using Allocator = std::function<void*(size_t bytes)>;

// For the gradients, the convolution's output holds the gradient that arrives.
enum class ConvDirection : uint8_t { Forward, WeightsGradient, InputGradient };

// This is how Hopper's copy engine (TMA) is to cut a tensor into boxes, whose rows of 128 bytes it swizzles.
struct TiledTensor {
  View whole;
  Shape box;
  // With a window the tensor is an NHWC image, and a box is [1, windows, channels], for one tap of each window.
  std::optional<Window> window{};
};
using TensorMap = std::array<uint64_t, 16>;

// These return false if they have found no algorithm for the problem, and done nothing.
class Libraries : public CudaDriver {
 public:
  virtual bool multiply(const Gemm& problem, const LibraryOptions& options, const Allocator& workspace) = 0;
  // cuBLASLt takes a fifth of a second to load its kernels for a dtype. This has it do so now.
  virtual void load_gemms(DType /*dtype*/) {}
  // The padding is the same on both sides.
  virtual bool convolve(const Convolution& convolution, ConvDirection direction, const LibraryOptions& options,
                        const Allocator& workspace) = 0;
  // Finds the gradients if it is given any, and else the result. The problem has no mask but its band. With no
  // allocator, it only has cuDNN compile its kernel.
  virtual bool attend(const Attention& /*problem*/, const AttentionGradients* /*gradients*/,
                      const Allocator& /*workspace*/) {
    return false;
  }

  virtual TensorMap tensor_map(const TiledTensor& tensor) = 0;
};

inline Libraries& libraries(Device device) { return static_cast<Libraries&>(cuda_driver(device)); }

class Workspace {
 public:
  explicit Workspace(Device device) : device_(device) {}

  Allocator allocator() {
    return [this](size_t bytes) -> void* {
      const auto size = static_cast<int64_t>(bytes);
      if (size > (memory_ ? memory_->count() : 0)) memory_.emplace(device_, DType::UInt8, Shape{size});
      return memory_ ? memory_->data : nullptr;
    };
  }

 private:
  Device device_;
  std::optional<Scratch> memory_;
};

}  // namespace ndg::core::helpers::cuda

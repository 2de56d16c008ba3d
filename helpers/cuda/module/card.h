// One card, behind the CUDA runtime, cuBLASLt and cuDNN. Work goes to the legacy default stream, which is also
// PyTorch's default.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime.h>
#include <cudnn.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "helpers/cuda/backend.h"

namespace ndg::core::helpers::cuda {

class Card final : public Backend {
 public:
  explicit Card(int number);

  int architecture() const override { return architecture_; }
  int multiprocessors() const override { return multiprocessors_; }
  void* allocate(size_t bytes) override;
  void free(void* memory) noexcept override;
  void upload(void* to, const void* from, size_t bytes) override;
  void download(void* to, const void* from, size_t bytes) override;
  void synchronize() override;
  void order_before(void* stream) override;
  ErrorWord* error_word() override { return error_word_; }
  void run_host_launches(const std::function<void()>& launch) override;
  void* load_kernel(const std::string& cubin) override;
  void launch(void* kernel, const LaunchGeometry& geometry, const void* arguments) override;

  void multiply(const Product& product, const Allocator& workspace) override;
  bool convolve(const Convolution& convolution, const Allocator& workspace) override;
  bool average(const Pooling& pooling) override;

 private:
  // Makes this the thread's card, and then restores the host's choice.
  class Current {
   public:
    explicit Current(const Card& card);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    int hosts_card_ = -1;  // If it is another.
  };

  // The caller holds the mutex. Handles are made on first use, as each takes tens of milliseconds.
  cudnnHandle_t cudnn();

  int number_;
  int architecture_ = 0;
  int multiprocessors_ = 0;
  ErrorWord* error_word_ = nullptr;
  std::mutex handles_mutex_;
  cublasLtHandle_t cublas_ = nullptr;
  cudnnHandle_t cudnn_ = nullptr;
  // cuDNN takes milliseconds to suggest one, with the size of its workspace.
  using Algorithm = std::pair<cudnnConvolutionFwdAlgo_t, size_t>;
  std::map<std::vector<Shape>, Algorithm> algorithms_;
};

// The libraries take their scale factors as float64 for that type, and as float32 for the others.
struct Scales {
  explicit Scales(DType dtype) {
    static constexpr std::array<float, 2> kFloats = {0, 1};
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    zero = dtype == DType::Float64 ? static_cast<const void*>(kDoubles.data()) : kFloats.data();
    one = dtype == DType::Float64 ? static_cast<const void*>(&kDoubles[1]) : &kFloats[1];
  }

  const void* zero;
  const void* one;
};

// Owns a handle that a C library makes and destroys.
template <typename Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;
  ~Owned() {
    if (handle_ != nullptr) Destroy(handle_);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  Handle* out() { return &handle_; }
  operator Handle() const { return handle_; }

 private:
  Handle handle_ = nullptr;
};

}  // namespace ndg::core::helpers::cuda

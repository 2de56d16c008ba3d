// One GPU, behind the CUDA runtime, cuBLASLt and cuDNN. Its main stream is the legacy default one, which is also
// PyTorch's default.
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <cudnn.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "helpers/cuda/libraries.h"
#include "helpers/cuda/module/owned.h"

namespace ndg::core::helpers::cuda {

void check(cudaError_t status);

class ConvolutionEngine;

class Gpu final : public Libraries {
 public:
  // Makes this GPU's context the thread's, and then restores the host's, which may be none. cudaSetDevice would create
  // one on the GPU that it goes back to.
  class Current {
   public:
    explicit Current(const Gpu& gpu);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    std::optional<CUcontext> hosts_context_;  // If it is another.
  };

  explicit Gpu(int number);

  std::string describe() const override;
  int architecture() const override { return architecture_; }
  int multiprocessors() const override { return multiprocessors_; }
  void* allocate(size_t bytes) override;
  void free(void* memory) noexcept override;
  void upload(void* to, const void* from, size_t bytes) override;
  void download(void* to, const void* from, size_t bytes) override;
  void synchronize() override;
  void order_before(void* other) override;
  void order_before_all() noexcept override;
  bool order_after_all() noexcept override;
  std::span<ErrorWord> allocate_error_words(size_t count) override;
  void run_host_launches(const std::function<void()>& launch) override;
  void* load_kernel(const std::string& cubin) override;
  void launch(void* kernel, const LaunchGeometry& geometry, const void* arguments) override;
  std::unique_ptr<CudaGraph> capture(const std::function<void()>& launch) override;
  void run_beside_others(const std::function<void()>& launch) override;

  bool multiply(const Gemm& gemm, const LibraryOptions& options, const Allocator& workspace) override;
  bool convolve(const Convolution& convolution, ConvDirection direction, const LibraryOptions& options,
                const Allocator& workspace) override;

  // Where this thread's launches go.
  static cudaStream_t stream();

 private:
  class SideStream;

  // For calls that a destructor makes. Most can fail only when the context is already lost, or the process is ending.
  bool succeeds(const std::function<void()>& calls) const noexcept;

  // Pinned memory, through which an upload goes so that the host need not wait for earlier work.
  struct StagingBlock {
    void* memory = nullptr;
    cudaEvent_t copied = nullptr;
  };

  static constexpr size_t kMaxRememberedProblems = 4096;

  int number_;
  int architecture_ = 0;
  int multiprocessors_ = 0;
  CUcontext context_ = nullptr;

  // Ordering all streams would spoil a capture, so it waits for ours. A signal handler may do it inside one.
  std::recursive_mutex capture_mutex_;
  cudaEvent_t ordering_ = nullptr;

  std::mutex staging_mutex_;
  std::array<StagingBlock, 8> staging_{};
  size_t next_staging_ = 0;

  std::mutex streams_mutex_;
  std::vector<cudaStream_t> idle_streams_;
  std::atomic<int> runs_beside_ = 0;
  std::atomic<std::thread::id> latest_runner_;

  // Handles are made on first use, as each takes tens of milliseconds. A choice of algorithm takes up to that too.
  std::mutex cublas_mutex_;
  cublasLtHandle_t cublas_ = nullptr;
  std::map<std::vector<int64_t>, std::optional<cublasLtMatmulHeuristicResult_t>> product_algorithms_;
  std::mutex cudnn_mutex_;
  cudnnHandle_t cudnn_ = nullptr;
  std::map<std::vector<Shape>, std::shared_ptr<const ConvolutionEngine>> convolution_engines_;
};

// The first that works of a library's `count` suggestions, or the fastest if there is a tuner. It has been run.
std::optional<size_t> choose_algorithm(const Tuner& tuner, const std::string& problem, size_t count,
                                       const std::function<bool(size_t)>& run);

}  // namespace ndg::core::helpers::cuda

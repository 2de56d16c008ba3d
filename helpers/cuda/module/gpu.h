// This class drives one GPU through the CUDA runtime, cuBLASLt and cuDNN. Its main stream is the legacy default stream,
// which is also PyTorch's default.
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

#include "helpers/cuda/architectures.h"
#include "helpers/cuda/libraries.h"
#include "helpers/cuda/module/cudnn_attention.h"
#include "helpers/cuda/module/owned.h"
#include "helpers/cuda/module/stream_order.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core::helpers::cuda {

void check(cudaError_t status);

class ConvolutionEngine;

class Gpu final : public Libraries {
 public:
  // While an InContext lives, this GPU's context is the thread's. It then restores the host's, which may be none.
  // cudaSetDevice would create a context on the GPU that it goes back to.
  class InContext {
   public:
    explicit InContext(const Gpu& gpu);
    ~InContext();
    InContext(const InContext&) = delete;
    InContext& operator=(const InContext&) = delete;

   private:
    std::optional<CUcontext> hosts_context_;  // This is unset if the host's context is ours.
    std::optional<cudaStreamCaptureMode> hosts_mode_;
  };

  // Work is queued while a Current lives. It also chooses the stream, and orders the work after that of the others.
  class Current {
   public:
    explicit Current(const Gpu& gpu);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    const Gpu& gpu_;
    InContext context_;
    const CallerStream* outer_;
  };

  explicit Gpu(int number);

  std::string describe() const override;
  int architecture() const override { return architecture_; }
  int hardware_architecture() const override { return hardware_architecture_; }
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
  CallerStream describe_stream(void* handle) override;
  void redirect(const CallerStream* stream) noexcept override;
  void flag_end_of_graph(const CallerStream& stream, std::atomic<bool>& has_ended) override;

  bool multiply(const Gemm& gemm, const LibraryOptions& options, const Allocator& workspace) override;
  void load_gemms(DType dtype) override;
  bool convolve(const Convolution& convolution, ConvDirection direction, const LibraryOptions& options,
                const Allocator& workspace) override;
  TensorMap tensor_map(const TiledTensor& tensor) override;
  bool attend(const Attention& problem, const AttentionGradients* gradients, const Allocator& workspace) override;

  // Returns the stream to which this thread's launches go.
  static cudaStream_t stream();

 private:
  class SideStream;

  // Returns the stream to which this thread has redirected its work, or null.
  const CallerStream* callers_stream() const;
  // Fails as a GPU of the architecture would, where the hardware itself could do more.
  void hold_to_architecture(void* kernel, const LaunchGeometry& geometry) const;

  // Runs calls for a destructor, which cannot throw. Most of them fail only when the context is already lost, or the
  // process is ending.
  bool succeeds(const std::function<void()>& calls) const noexcept;

  // An upload is staged in pinned memory, so that the host need not wait for earlier work.
  struct StagingBlock {
    void* memory = nullptr;
    cudaEvent_t copied = nullptr;
  };

  static constexpr size_t kMaxCachedProblems = 4096;

  int number_;
  int architecture_ = 0;
  int hardware_architecture_ = 0;
  int multiprocessors_ = 0;
  CUcontext context_ = nullptr;
  mutable StreamOrder order_;

  // Ordering all streams would spoil the capture of a CUDA graph, so it waits for ours to end. The mutex is recursive,
  // since a signal handler may order the streams during a capture.
  std::recursive_mutex capture_mutex_;
  cudaEvent_t ordering_ = nullptr;

  std::mutex staging_mutex_;
  std::array<StagingBlock, 8> staging_{};
  size_t next_staging_ = 0;

  std::mutex streams_mutex_;
  std::vector<cudaStream_t> idle_streams_;
  std::atomic<int> runs_beside_ = 0;
  std::atomic<std::thread::id> latest_runner_;

  // Handles are made on first use, and choices of algorithm are cached, as each can take tens of milliseconds.
  std::mutex cublas_mutex_;
  cublasLtHandle_t cublas_ = nullptr;
  LruCache<std::vector<int64_t>, std::optional<cublasLtMatmulHeuristicResult_t>, NoMutex> gemm_algorithms_{
      kMaxCachedProblems};
  std::mutex cudnn_mutex_;
  cudnnHandle_t cudnn_ = nullptr;
  LruCache<std::vector<Shape>, std::shared_ptr<const ConvolutionEngine>, NoMutex> convolution_engines_{
      kMaxCachedProblems};
  CudnnAttention attention_;
};

// Runs one of a library's `count` algorithms, and returns its index. That is the first that works, or the fastest if
// there is a tuner.
std::optional<size_t> choose_algorithm(const Tuner& tuner, const std::string& problem, size_t count,
                                       const std::function<bool(size_t)>& run);

}  // namespace ndg::core::helpers::cuda

#pragma once

#include <mutex>

#include "helpers/cuda/attention/attention.h"
#include "helpers/cuda/libraries.h"
#include "helpers/cuda/module/cudnn_descriptor.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core::helpers::cuda {

// Runs cuDNN's fused attention (SDPA) on one GPU, whose context must be the thread's.
class CudnnAttention {
 public:
  // See Libraries::attend.
  bool run(const Attention& problem, const AttentionGradients* gradients, const Allocator& workspace);

 private:
  class Engine;

  // Returns null if cuDNN has none.
  std::shared_ptr<const Engine> engine_for(const Attention& problem, const AttentionGradients* gradients);

  static constexpr size_t kMaxEngines = 256;

  std::mutex mutex_;
  cudnnHandle_t library_ = nullptr;
  LruCache<std::vector<Shape>, std::shared_ptr<const Engine>, NoMutex> engines_{kMaxEngines};
};

}  // namespace ndg::core::helpers::cuda

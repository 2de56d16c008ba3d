#pragma once

#include <memory>
#include <vector>

#include "libnd4j/array/view.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core {

// A plan's steps on a GPU, over addresses that never change. The first run compiles kernels and shows which steps
// need the host, the second records those between them as CUDA graphs, and later runs replay these.
class Replay {
 public:
  using RunSteps = std::function<void(size_t first, size_t end)>;

  void run(CudaDriver& driver, size_t steps, const RunSteps& run_steps);
  bool is_recorded() const { return is_recorded_; }
  // Whether a run is now one replay, and so takes no memory and needs no host.
  bool is_whole() const { return is_recorded_ && parts_.size() == 1 && parts_[0].launches != nullptr; }

 private:
  struct Part {
    size_t first;
    size_t end;
    bool needs_host;
    std::unique_ptr<CudaGraph> launches{};
  };

  void observe(size_t steps, const RunSteps& run_steps);
  void record(CudaDriver& driver, const RunSteps& run_steps);

  std::vector<Part> parts_;
  bool is_recorded_ = false;
};

}  // namespace ndg::core

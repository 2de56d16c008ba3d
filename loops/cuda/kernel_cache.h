// This is the JIT: NVRTC compiles each kernel on first use, and the result is cached in memory and on disk.
#pragma once

#include <functional>
#include <future>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "libnd4j/array/dtype.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core::cuda {

// NVRTC parses one program at a time in a process, so a kernel should be given no more than it needs.
enum class Prelude : uint8_t {
  Lean,  // It lacks the special functions, the random numbers, and the parts of CUDA that NVRTC's --minimal drops.
  Whole,
};

// The text follows the scalar headers, and defines `extern "C" __global__ void kernel`, of one struct.
struct Source {
  std::string text;
  Prelude prelude = Prelude::Lean;
};

using WriteSource = std::function<Source()>;

class Kernel {
 public:
  // `write_source` is called only for a new signature, which must therefore decide the source.
  Kernel(Device device, const std::string& signature, const WriteSource& write_source);

  // A GPU that cannot start a kernel early starts it in its turn.
  void launch(LaunchGeometry geometry, const void* arguments) const {
    geometry.starts_early = geometry.starts_early && driver_.architecture() >= 90;
    driver_.launch(handle_, geometry, arguments);
  }

 private:
  CudaDriver& driver_;
  void* handle_;
};

// While a ParallelJit lives, other threads compile the kernels that this thread passes to precompile. Its destructor
// waits for them.
class ParallelJit {
 public:
  ParallelJit();
  ~ParallelJit();
  ParallelJit(const ParallelJit&) = delete;
  ParallelJit& operator=(const ParallelJit&) = delete;

  // Starts to compile a kernel that will soon be wanted. Any error is raised only when the kernel is used.
  static void precompile(Device device, const std::string& signature, const WriteSource& write_source);
  // Does the same for work of another library's, which will be tried again if it fails here. The largest starts first,
  // so that no thread is left with a long job at the end.
  static void start(std::function<void()> work, size_t size = std::numeric_limits<size_t>::max());

 private:
  void work_through_queue();

  ParallelJit* outer_;
  std::mutex mutex_;
  std::multimap<size_t, std::function<void()>, std::greater<>> queue_;
  int busy_threads_ = 0;
  std::vector<std::future<void>> threads_;  // They end first, since they use the members above.
};

// Returns the signatures of the kernels that a GPU has loaded.
std::vector<std::string> loaded_kernels(Device device);

// Returns a dtype's name in the scalar headers.
std::string_view type_name(DType dtype);

}  // namespace ndg::core::cuda

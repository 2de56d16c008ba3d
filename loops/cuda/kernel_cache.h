// This is the JIT: NVRTC compiles each kernel on first use, and the result is cached in memory and on disk.
#pragma once

#include <functional>
#include <future>
#include <span>
#include <string>
#include <vector>

#include "libnd4j/array/dtype.h"
#include "libnd4j/cuda_driver.h"

namespace ndg::core::cuda {

using WriteSource = std::function<std::string()>;

class Kernel {
 public:
  // `write_source` is called only for a new signature, which must therefore decide the source. The source follows
  // the scalar headers, and defines `extern "C" __global__ void kernel`, of one struct.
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
  // Does the same for a compilation of another library's, which will be tried again if it fails here.
  static void start(std::function<void()> work);

 private:
  ParallelJit* outer_;
  std::vector<std::future<void>> running_;
};

// Returns the signatures of the kernels that a GPU has loaded.
std::vector<std::string> loaded_kernels(Device device);

// Returns a dtype's name in the scalar headers.
std::string_view type_name(DType dtype);

}  // namespace ndg::core::cuda

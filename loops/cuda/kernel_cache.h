// Kernels are compiled by NVRTC on first use, and kept in memory and on disk.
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

  void launch(const LaunchGeometry& geometry, const void* arguments) const {
    driver_.launch(handle_, geometry, arguments);
  }

 private:
  CudaDriver& driver_;
  void* handle_;
};

// While it lives, other threads compile the kernels that this one announces. They have all ended when it has.
class ParallelJit {
 public:
  ParallelJit();
  ~ParallelJit();
  ParallelJit(const ParallelJit&) = delete;
  ParallelJit& operator=(const ParallelJit&) = delete;

  // For a kernel that will soon be wanted. Any error is left for then.
  static void precompile(Device device, const std::string& signature, const WriteSource& write_source);

 private:
  ParallelJit* outer_;
  std::vector<std::future<void>> running_;
};

// A dtype's name in the scalar headers.
std::string_view type_name(DType dtype);

}  // namespace ndg::core::cuda

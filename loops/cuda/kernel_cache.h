// Kernels are compiled by NVRTC on first use, and kept in memory and on disk.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/dtype.h"

namespace ndg::core::cuda {

class Kernel {
 public:
  // `write_source` is called only for a new signature, which must therefore decide the source. The source follows
  // the scalar headers, and defines `extern "C" __global__ void kernel`, of one struct.
  Kernel(Device device, const std::string& signature, const std::function<std::string()>& write_source);

  void launch(const LaunchGeometry& geometry, const void* arguments) const {
    driver_.launch(handle_, geometry, arguments);
  }

 private:
  CudaDriver& driver_;
  void* handle_;
};

// A dtype's name in the scalar headers.
std::string_view type_name(DType dtype);

}  // namespace ndg::core::cuda

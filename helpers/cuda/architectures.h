// What the GPUs of each architecture can do.
#pragma once

#include "libnd4j/array/dtype.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {

// Ampere brought the tensor cores' shapes and the asynchronous copies that we use, and Hopper clusters and PDL.
inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;

// cuBLASLt and cuDNN have bfloat16 and TF32 only from Ampere on.
inline bool libraries_have(int architecture, DType dtype) {
  return dtype != DType::BFloat16 || architecture >= kAmpere;
}

// Fails for a launch that a GPU of this architecture would refuse.
inline void check_launch(int architecture, const LaunchGeometry& geometry, int64_t static_shared_bytes) {
  const int64_t shared_bytes = static_shared_bytes + geometry.shared_bytes;
  if (shared_bytes > max_shared_bytes_of(architecture)) {
    fail(Status::DeviceError, "a kernel needs {} bytes of shared memory, and a block has {} on sm_{}", shared_bytes,
         max_shared_bytes_of(architecture), architecture);
  }
  if (architecture < kHopper && (geometry.cluster > 1 || geometry.starts_early))
    fail(Status::DeviceError, "a kernel needs clusters or dependent launch, which sm_{} lacks", architecture);
}

}  // namespace ndg::core::helpers::cuda

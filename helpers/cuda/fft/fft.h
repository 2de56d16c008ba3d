// cuFFT is large, so it is behind a module that is loaded on first use.
#pragma once

#include "helpers/cuda/library_module.h"
#include "helpers/problems.h"

namespace ndg::core::helpers::cuda {

void fft(Device device, const Fft& problem);

// The module does the same on the thread's GPU and its main stream.
class FftLibrary {
 public:
  virtual ~FftLibrary() = default;

  virtual void transform(const Fft& problem, const Allocator& workspace) = 0;
};

const LibraryModule<FftLibrary>& fft_module();

}  // namespace ndg::core::helpers::cuda

#include "helpers/cuda/fft/fft.h"

namespace ndg::core::helpers::cuda {

const LibraryModule<FftLibrary>& fft_module() {
  static const auto& loaded = LibraryModule<FftLibrary>::load("cuFFT", "ndgraph_cuda_fft", "ndg_fft_module");
  return loaded;
}

void fft(Device device, const Fft& problem) {
  fft_module().use(device, [&](FftLibrary& library) { library.transform(problem, Workspace(device).allocator()); });
}

}  // namespace ndg::core::helpers::cuda

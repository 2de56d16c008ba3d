#include "helpers/cuda/module/contexts.h"

#include "helpers/cuda/module/gpu.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

template <typename Function>
void look_up(const char* name, Function& function) {
  constexpr unsigned kCudaVersion = 13000;
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, kCudaVersion, cudaEnableDefault));
  if (address == nullptr) fail(Status::DeviceError, "CUDA is not available: the driver has no {}", name);
  function = reinterpret_cast<Function>(address);
}

ContextCalls look_up_all() {
  ContextCalls calls{};
  look_up("cuDeviceGet", calls.get_device);
  look_up("cuDevicePrimaryCtxRetain", calls.retain_primary);
  look_up("cuCtxGetCurrent", calls.get_current);
  look_up("cuCtxSetCurrent", calls.set_current);
  look_up("cuCtxRecordEvent", calls.record_event);
  look_up("cuCtxWaitEvent", calls.wait_event);
  look_up("cuTensorMapEncodeTiled", calls.map_tiles);
  look_up("cuTensorMapEncodeIm2col", calls.map_windows);
  look_up("cuGetErrorString", calls.get_error_string);
  return calls;
}

}  // namespace

const ContextCalls& context_calls() {
  static const ContextCalls calls = look_up_all();
  return calls;
}

void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  context_calls().get_error_string(status, &text);
  fail(status == CUDA_ERROR_OUT_OF_MEMORY ? Status::OutOfMemory : Status::DeviceError, "CUDA: {}",
       text != nullptr ? text : "unknown error");
}

}  // namespace ndg::core::helpers::cuda

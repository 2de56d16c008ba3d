// The CUDA runtime lacks these calls for contexts and TMA, or gives them side effects, so they come from the driver.
// They are looked up through the runtime, since the module must load where there is no driver.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

namespace ndg::core::helpers::cuda {

struct ContextCalls {
  PFN_cuDeviceGet_v2000 get_device;
  PFN_cuDevicePrimaryCtxRetain_v7000 retain_primary;
  PFN_cuCtxGetCurrent_v4000 get_current;
  PFN_cuCtxSetCurrent_v4000 set_current;
  PFN_cuCtxRecordEvent_v12050 record_event;
  PFN_cuCtxWaitEvent_v12050 wait_event;
  PFN_cuTensorMapEncodeTiled_v12000 map_tiles;
  PFN_cuTensorMapEncodeIm2col_v12000 map_windows;
  PFN_cuGetErrorString_v6000 get_error_string;
};

const ContextCalls& context_calls();
void check(CUresult status);

}  // namespace ndg::core::helpers::cuda

#pragma once

#include "helpers/cuda/library_options.h"

namespace ndg::core::helpers::cuda {

// Starts to load cuBLASLt's kernels (see ParallelJit).
void prepare_matmul(Device device, DType dtype);
// Multiplies floating matrices by cuBLASLt, in the result's dtype. The axes before the last two broadcast. An epilogue
// needs two single matrices that are not empty.
void matmul(Device device, const View& a, const View& b, const View& result, const LibraryOptions& options);

// Multiplies two int8 matrices into a dense int32 one. The depth of each is dense, and a multiple of 16.
void multiply_codes(Device device, const View& a, const View& b, const View& result, const LibraryOptions& options);

}  // namespace ndg::core::helpers::cuda

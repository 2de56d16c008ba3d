#include "helpers/cuda/gemm/gemm.h"

#include <utility>

#include "helpers/cuda/libraries.h"
#include "helpers/gemm.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

// If cuBLASLt has no algorithm with the epilogue, a loop applies it afterwards.
void gemm(Device device, Gemm problem, const LibraryOptions& options) {
  if (libraries(device).multiply(problem, options, Workspace(device).allocator())) return;
  if (options.epilogue.is_empty()) fail(Status::DeviceError, "cuBLASLt has no algorithm for this matmul");
  const Scratch totals(device, problem.dtype, {problem.rows, problem.columns});
  const View result{std::exchange(problem.result, totals.data), totals.dtype, totals.shape, totals.strides};
  gemm(device, problem, options.without_epilogue());
  apply_epilogue(device, options.epilogue, totals, 1, result);
}

}  // namespace

void matmul(Device device, const View& a, const View& b, const View& result, const LibraryOptions& options) {
  helpers::matmul(device, a, b, result, result.dtype, [&](const Gemm& problem) { gemm(device, problem, options); });
}

}  // namespace ndg::core::helpers::cuda

#include "helpers/cuda/gemm/gemm.h"

#include <atomic>
#include <utility>

#include "helpers/cuda/libraries.h"
#include "helpers/gemm.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

View view_of(const Matrices& matrices, const Gemm& problem, int64_t rows, int64_t columns) {
  const int64_t leading = matrices.leading_stride;
  return {const_cast<std::byte*>(matrices.data),
          problem.dtype,
          {matrices.batch_stride == 0 ? 1 : problem.batch, rows, columns},
          {matrices.batch_stride, matrices.by_columns ? 1 : leading, matrices.by_columns ? leading : 1}};
}

// A half type is widened, as a GPU before Ampere has no GEMM in bfloat16. The last resort is a loop.
void gemm_without_algorithm(Device device, const Gemm& problem) {
  const View a = view_of(problem.a, problem, problem.rows, problem.depth);
  const View b = view_of(problem.b, problem, problem.depth, problem.columns);
  const Shape shape = {problem.batch, problem.rows, problem.columns};
  const View result{problem.result, problem.dtype, shape, c_strides(shape)};
  if (!is_half(problem.dtype)) return matmul_by_loop(device, a, b, result);
  write_dense(device, result, DType::Float32, all_axes(3),
              [&](const View& wide) { cuda::matmul(device, a, b, wide, {}); });
}

// If cuBLASLt has no algorithm with the epilogue, a loop applies it afterwards.
void gemm(Device device, Gemm problem, const LibraryOptions& options) {
  if (libraries(device).multiply(problem, options, Workspace(device).allocator())) return;
  if (options.epilogue.is_empty()) return gemm_without_algorithm(device, problem);
  const Scratch totals(device, problem.dtype, {problem.rows, problem.columns});
  const View result{std::exchange(problem.result, totals.data), totals.dtype, totals.shape, totals.strides};
  gemm(device, problem, options.without_epilogue());
  apply_epilogue(device, options.epilogue, totals, 1, result);
}

}  // namespace

void prepare_matmul(Device device, DType dtype) {
  static std::atomic<uint64_t> prepared_dtypes = 0;
  const uint64_t bit = uint64_t{1} << static_cast<int>(dtype);
  if (is_floating(dtype) && (prepared_dtypes.fetch_or(bit) & bit) == 0)
    core::cuda::ParallelJit::start([=] { libraries(device).load_gemms(dtype); });
}

void matmul(Device device, const View& a, const View& b, const View& result, const LibraryOptions& options) {
  helpers::matmul(device, a, b, result, result.dtype, [&](const Gemm& problem) { gemm(device, problem, options); });
}

void multiply_codes(Device device, const View& a, const View& b, const View& result, const LibraryOptions& options) {
  const auto dense = [&](const View& view, const Axes& order) { return DenseInput(device, view, view.dtype, order); };
  const DenseInput left = dense(a, {0, 1});
  const DenseInput right = dense(b, {1, 0});
  const int64_t depth = a.shape[1];
  const Gemm problem{
      DType::Int8, 1, a.shape[0], b.shape[1], depth, {left.data, false, depth, 0}, {right.data, true, depth, 0},
      result.data};
  LibraryOptions widening = options;
  widening.widens_result = true;
  if (!libraries(device).multiply(problem, widening, Workspace(device).allocator()))
    matmul_by_loop(device, a, b, result);
}

}  // namespace ndg::core::helpers::cuda

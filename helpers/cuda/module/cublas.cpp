#include <algorithm>
#include <bit>

#include "helpers/cuda/module/card.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr size_t kLargestWorkspace = 32 << 20;
constexpr int64_t kLargestBatch = 65535;  // Some of its kernels put the batch on a grid's third axis.

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Status::OutOfMemory : Status::DeviceError, "cuBLASLt: {}",
       cublasLtGetStatusString(status));
}

std::pair<cudaDataType_t, int64_t> type_and_size(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {CUDA_R_16F, 2};
    case DType::BFloat16: return {CUDA_R_16BF, 2};
    case DType::Float32: return {CUDA_R_32F, 4};
    default: return {CUDA_R_64F, 8};
  }
}

// cuBLAS stores by columns, so it sees a matrix that is stored by rows as its transpose.
class Layout {
 public:
  Layout(const Matrices& matrices, DType dtype, int64_t first, int64_t batch, int64_t rows, int64_t columns) {
    const auto [type, element_size] = type_and_size(dtype);
    if (!matrices.by_columns) std::swap(rows, columns);
    check(cublasLtMatrixLayoutCreate(handle_.out(), type, rows, columns, matrices.leading_stride));
    const auto count = static_cast<int32_t>(batch);
    check(cublasLtMatrixLayoutSetAttribute(handle_, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
    check(cublasLtMatrixLayoutSetAttribute(handle_, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrices.batch_stride,
                                           sizeof(int64_t)));
    data_ = matrices.data + first * matrices.batch_stride * element_size;
    const uint64_t steps = (matrices.leading_stride | matrices.batch_stride) * element_size;
    alignment_ = 1U << std::countr_zero(reinterpret_cast<uintptr_t>(data_) | steps | 256);
  }

  operator cublasLtMatrixLayout_t() const { return handle_; }
  void* data() const { return data_; }

  void limit(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t alignment) const {
    check(cublasLtMatmulPreferenceSetAttribute(preference, alignment, &alignment_, sizeof alignment_));
  }

 private:
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> handle_;
  std::byte* data_;
  uint32_t alignment_;
};

}  // namespace

// It computes the transposed result, as b' a'. Half types are summed in float32, and TF32 is never used.
void Card::multiply(const Product& product, const Allocator& workspace) {
  const Current current(*this);
  {
    const std::scoped_lock lock(handles_mutex_);
    if (cublas_ == nullptr) check(cublasLtCreate(&cublas_));
  }
  const bool is_double = product.dtype == DType::Float64;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
  check(cublasLtMatmulDescCreate(operation.out(), is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                 is_double ? CUDA_R_64F : CUDA_R_32F));
  for (const auto& [attribute, matrices] :
       {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, product.b), {CUBLASLT_MATMUL_DESC_TRANSB, product.a}}) {
    const cublasOperation_t transpose = matrices.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N;
    check(cublasLtMatmulDescSetAttribute(operation, attribute, &transpose, sizeof transpose));
  }

  for (int64_t first = 0; first < product.batch; first += kLargestBatch) {
    const int64_t batch = std::min(kLargestBatch, product.batch - first);
    const Layout b(product.b, product.dtype, first, batch, product.depth, product.columns);
    const Layout a(product.a, product.dtype, first, batch, product.rows, product.depth);
    const Layout result({product.result, false, product.columns, product.rows * product.columns}, product.dtype, first,
                        batch, product.rows, product.columns);

    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    check(cublasLtMatmulPreferenceCreate(preference.out()));
    check(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kLargestWorkspace,
                                               sizeof(size_t)));
    const uint32_t splits = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    check(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &splits,
                                               sizeof splits));
    b.limit(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
    a.limit(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
    result.limit(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
    result.limit(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(cublas_, operation, b, a, result, result, preference, 1, &best, &found));
    if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
    const Scales scales(product.dtype);
    check(cublasLtMatmul(cublas_, operation, scales.one, b.data(), b, a.data(), a, scales.zero, result.data(), result,
                         result.data(), result, &best.algo, workspace(best.workspaceSize), best.workspaceSize,
                         cudaStreamLegacy));
  }
}

}  // namespace ndg::core::helpers::cuda

// This module calls cuSPARSE's generic SpMV, SpMM and SpGEMM.
#include <cusparse.h>

#include "helpers/cuda/module/library_version.h"
#include "helpers/cuda/module/owned.h"
#include "helpers/cuda/sparse/sparse.h"

namespace ndg::core::helpers::cuda {
namespace {

using sparse::Compressed;
using SparseHandle = Owned<cusparseSpMatDescr_t, cusparseDestroySpMat>;

constexpr cusparseOperation_t kAsItIs = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr cusparseIndexType_t kIndex = CUSPARSE_INDEX_32I;
// For millions of columns, cuSPARSE reports success and gives zeros.
constexpr int64_t kMaxPanelWidth = 1 << 15;

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  const bool lacks_room = status == CUSPARSE_STATUS_ALLOC_FAILED || status == CUSPARSE_STATUS_INSUFFICIENT_RESOURCES;
  fail(lacks_room ? Status::OutOfMemory : Status::DeviceError, "cuSPARSE: {}", cusparseGetErrorString(status));
}

struct Numbers {
  cudaDataType type;
  const void* zero;
  const void* one;
};

Numbers numbers_of(DType dtype) {
  static constexpr std::array kSingles = {0.0F, 1.0F};
  static constexpr std::array kDoubles = {0.0, 1.0};
  if (dtype == DType::Float64) return {CUDA_R_64F, &kDoubles.front(), &kDoubles.back()};
  return {CUDA_R_32F, &kSingles.front(), &kSingles.back()};
}

SparseHandle describe(const Compressed& matrix, cudaDataType type) {
  SparseHandle handle;
  const auto create = matrix.by_columns ? cusparseCreateCsc : cusparseCreateCsr;
  check(create(handle.out(), matrix.rows, matrix.columns, matrix.entries, matrix.offsets, matrix.indices, matrix.values,
               kIndex, kIndex, CUSPARSE_INDEX_BASE_ZERO, type));
  return handle;
}

auto describe_vector(const View& column, cudaDataType type) {
  Owned<cusparseDnVecDescr_t, cusparseDestroyDnVec> handle;
  check(cusparseCreateDnVec(handle.out(), column.shape[0], column.data, type));
  return handle;
}

auto describe_panel(const View& matrix, int64_t first, cudaDataType type) {
  Owned<cusparseDnMatDescr_t, cusparseDestroyDnMat> handle;
  const int64_t width = matrix.shape[1];
  check(cusparseCreateDnMat(handle.out(), matrix.shape[0], std::min(width - first, kMaxPanelWidth), width,
                            matrix.data + first * (type == CUDA_R_64F ? sizeof(double) : sizeof(float)), type,
                            CUSPARSE_ORDER_ROW));
  return handle;
}

class GpuLibrary final : public SparseLibrary {
 public:
  GpuLibrary() { check(cusparseCreate(handle_.out())); }

  void multiply(const Compressed& a, const View& b, const View& c, const Allocator& workspace) override {
    const Numbers numbers = numbers_of(a.dtype);
    const SparseHandle left = describe(a, numbers.type);
    const auto run = [&](auto query_size, auto compute, auto algorithm, const auto& right, const auto& result,
                         auto... forms) {
      size_t bytes = 0;
      check(query_size(handle_, forms..., numbers.one, left, right, numbers.zero, result, numbers.type, algorithm,
                       &bytes));
      check(compute(handle_, forms..., numbers.one, left, right, numbers.zero, result, numbers.type, algorithm,
                    workspace(bytes)));
    };
    const int64_t width = b.shape[1];
    if (width == 1) {
      return run(cusparseSpMV_bufferSize, cusparseSpMV, CUSPARSE_SPMV_ALG_DEFAULT, describe_vector(b, numbers.type),
                 describe_vector(c, numbers.type), kAsItIs);
    }
    for (int64_t first = 0; first < width; first += kMaxPanelWidth) {
      run(cusparseSpMM_bufferSize, cusparseSpMM, CUSPARSE_SPMM_CSR_ALG2, describe_panel(b, first, numbers.type),
          describe_panel(c, first, numbers.type), kAsItIs, kAsItIs);
    }
  }

  void multiply(const Compressed& a, const Compressed& b, Compressed& c, const sparse::AllocateEntries& allocate,
                const Allocator& first, const Allocator& second) override {
    constexpr cusparseSpGEMMAlg_t kAlgorithm = CUSPARSE_SPGEMM_DEFAULT;
    const Numbers numbers = numbers_of(a.dtype);
    const SparseHandle left = describe(a, numbers.type);
    const SparseHandle right = describe(b, numbers.type);
    const SparseHandle result = describe(c, numbers.type);
    Owned<cusparseSpGEMMDescr_t, cusparseSpGEMM_destroyDescr> work;
    check(cusparseSpGEMM_createDescr(work.out()));
    const auto call = [&](auto function, auto... rest) {
      return function(handle_, kAsItIs, kAsItIs, numbers.one, left, right, numbers.zero, result, numbers.type,
                      kAlgorithm, work, rest...);
    };
    // Each phase is asked for its size, and then run.
    const auto run = [&](auto phase, const Allocator& workspace) {
      size_t bytes = 0;
      check(call(phase, &bytes, nullptr));
      check(call(phase, &bytes, workspace(std::max<size_t>(bytes, 1))));
    };
    run(cusparseSpGEMM_workEstimation, first);
    run(cusparseSpGEMM_compute, second);
    int64_t entries = 0;
    check(cusparseSpMatGetSize(result, &c.rows, &c.columns, &entries));
    allocate(c, entries);
    check(cusparseCsrSetPointers(result, c.offsets, c.indices, c.values));
    check(call(cusparseSpGEMM_copy));
  }

 private:
  Owned<cusparseHandle_t, cusparseDestroy> handle_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const LibraryModule<SparseLibrary> ndg_sparse_module = {
    NDGRAPH_VERSION, []() -> SparseLibrary* { return new GpuLibrary; },
    [] { return version_of(cusparseGetProperty, check); }};

}  // namespace ndg::core::helpers::cuda

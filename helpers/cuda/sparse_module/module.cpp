#include <cusparse.h>

#include "helpers/cuda/module/owned.h"
#include "helpers/cuda/sparse.h"

namespace ndg::core::helpers::cuda {
namespace {

using sparse::Compressed;
using SparseHandle = Owned<cusparseSpMatDescr_t, cusparseDestroySpMat>;

constexpr cusparseOperation_t kAsItIs = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr cusparseIndexType_t kIndex = CUSPARSE_INDEX_32I;

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  fail(status == CUSPARSE_STATUS_ALLOC_FAILED ? Status::OutOfMemory : Status::DeviceError, "cuSPARSE: {}",
       cusparseGetErrorString(status));
}

bool has_room(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_INSUFFICIENT_RESOURCES) check(status);
  return status == CUSPARSE_STATUS_SUCCESS;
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

class CardLibrary final : public SparseLibrary {
 public:
  CardLibrary() { check(cusparseCreate(handle_.out())); }

  void multiply(const Compressed& a, const View& b, const View& product, const Allocator& workspace) override {
    const auto [type, zero, one] = numbers_of(a.dtype);
    const SparseHandle left = describe(a, type);
    size_t bytes = 0;
    if (b.shape[1] == 1) {
      Owned<cusparseDnVecDescr_t, cusparseDestroyDnVec> right;
      Owned<cusparseDnVecDescr_t, cusparseDestroyDnVec> result;
      check(cusparseCreateDnVec(right.out(), a.columns, b.data, type));
      check(cusparseCreateDnVec(result.out(), a.rows, product.data, type));
      constexpr cusparseSpMVAlg_t kMethod = CUSPARSE_SPMV_ALG_DEFAULT;
      check(cusparseSpMV_bufferSize(handle_, kAsItIs, one, left, right, zero, result, type, kMethod, &bytes));
      return check(cusparseSpMV(handle_, kAsItIs, one, left, right, zero, result, type, kMethod, workspace(bytes)));
    }
    Owned<cusparseDnMatDescr_t, cusparseDestroyDnMat> right;
    Owned<cusparseDnMatDescr_t, cusparseDestroyDnMat> result;
    check(cusparseCreateDnMat(right.out(), a.columns, b.shape[1], b.shape[1], b.data, type, CUSPARSE_ORDER_ROW));
    check(cusparseCreateDnMat(result.out(), a.rows, b.shape[1], b.shape[1], product.data, type, CUSPARSE_ORDER_ROW));
    constexpr cusparseSpMMAlg_t kMethod = CUSPARSE_SPMM_CSR_ALG2;
    check(cusparseSpMM_bufferSize(handle_, kAsItIs, kAsItIs, one, left, right, zero, result, type, kMethod, &bytes));
    check(cusparseSpMM(handle_, kAsItIs, kAsItIs, one, left, right, zero, result, type, kMethod, workspace(bytes)));
  }

  void multiply(const Compressed& a, const Compressed& b, Compressed& product, const sparse::AllocateEntries& allocate,
                const Allocator& first, const Allocator& second) override {
    constexpr cusparseSpGEMMAlg_t kMethod = CUSPARSE_SPGEMM_DEFAULT;
    const Numbers numbers = numbers_of(a.dtype);
    const SparseHandle left = describe(a, numbers.type);
    const SparseHandle right = describe(b, numbers.type);
    const SparseHandle result = describe(product, numbers.type);
    Owned<cusparseSpGEMMDescr_t, cusparseSpGEMM_destroyDescr> work;
    check(cusparseSpGEMM_createDescr(work.out()));
    const auto call = [&](auto function, auto... rest) {
      return function(handle_, kAsItIs, kAsItIs, numbers.one, left, right, numbers.zero, result, numbers.type, kMethod,
                      work, rest...);
    };
    // Each phase is asked for its size, and then run.
    const auto run = [&](auto phase, const Allocator& workspace) {
      size_t bytes = 0;
      void* memory = has_room(call(phase, &bytes, nullptr)) ? workspace(bytes) : nullptr;
      return memory != nullptr && has_room(call(phase, &bytes, memory));
    };
    if (!run(cusparseSpGEMM_workEstimation, first) || !run(cusparseSpGEMM_compute, second)) return;
    int64_t entries = 0;
    check(cusparseSpMatGetSize(result, &product.rows, &product.columns, &entries));
    allocate(product, entries);
    check(cusparseCsrSetPointers(result, product.offsets, product.indices, product.values));
    check(call(cusparseSpGEMM_copy));
  }

 private:
  Owned<cusparseHandle_t, cusparseDestroy> handle_;
};

std::string library_version() {
  int major = 0;
  int minor = 0;
  check(cusparseGetProperty(MAJOR_VERSION, &major));
  check(cusparseGetProperty(MINOR_VERSION, &minor));
  return fmt::format("{}.{}", major, minor);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const LibraryModule<SparseLibrary> ndg_sparse_module = {
    NDGRAPH_VERSION, []() -> SparseLibrary* { return new CardLibrary; }, library_version};

}  // namespace ndg::core::helpers::cuda

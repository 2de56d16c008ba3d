// GEMM through cuBLASLt, with its fused epilogues. The algorithm for each problem is chosen once and remembered.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "helpers/cuda/module/gpu.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr size_t kMaxWorkspace = 32 << 20;
constexpr int kMaxSuggestions = 12;
constexpr int64_t kMaxBatch = 65535;  // Some of its kernels put the batch on a grid's third axis.
constexpr uintptr_t kEpilogueAlignment = 16;

// Returns false for a problem that cuBLASLt does not support.
bool supported(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS || status == CUBLAS_STATUS_NOT_SUPPORTED) return status == CUBLAS_STATUS_SUCCESS;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Status::OutOfMemory : Status::DeviceError, "cuBLASLt: {}",
       cublasLtGetStatusString(status));
}

void check(cublasStatus_t status) {
  if (!supported(status)) fail(Status::DeviceError, "cuBLASLt: {}", cublasLtGetStatusString(status));
}

std::pair<cudaDataType_t, int64_t> type_and_size(DType dtype) {
  if (dtype == DType::Float16) return {CUDA_R_16F, size_of(dtype)};
  if (dtype == DType::BFloat16) return {CUDA_R_16BF, size_of(dtype)};
  if (dtype == DType::Float32) return {CUDA_R_32F, size_of(dtype)};
  if (dtype == DType::Float64) return {CUDA_R_64F, size_of(dtype)};
  if (dtype == DType::Int8) return {CUDA_R_8I, size_of(dtype)};
  if (dtype == DType::Int32) return {CUDA_R_32I, size_of(dtype)};
  fail(Status::Internal, "cuBLASLt was given {}", dtype);
}

cublasLtEpilogue_t kind_of(const Epilogue& epilogue) {
  const bool adds = epilogue.bias != nullptr;
  if (epilogue.activation.is_none()) return adds ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (epilogue.activation.is_relu()) return adds ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  return adds ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

// cuBLAS stores by columns, so it sees a matrix that is stored by rows as its transpose.
class Layout {
 public:
  Layout(const Matrices& matrices, DType dtype, int64_t batch, int64_t rows, int64_t columns) {
    const auto [type, element_size] = type_and_size(dtype);
    if (!matrices.by_columns) std::swap(rows, columns);
    check(cublasLtMatrixLayoutCreate(handle_.out(), type, rows, columns, matrices.leading_stride));
    const auto count = static_cast<int32_t>(batch);
    check(cublasLtMatrixLayoutSetAttribute(handle_, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
    check(cublasLtMatrixLayoutSetAttribute(handle_, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrices.batch_stride,
                                           sizeof(int64_t)));
    const uint64_t steps = (matrices.leading_stride | matrices.batch_stride) * element_size;
    alignment = 1U << std::countr_zero(reinterpret_cast<uintptr_t>(matrices.data) | steps | kEpilogueAlignment);
  }

  operator cublasLtMatrixLayout_t() const { return handle_; }

  uint32_t alignment;

 private:
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> handle_;
};

// cuBLASLt computes the transposed result, as b' a'. Half types are summed in float32.
class LtMatmul {
 public:
  LtMatmul(cublasLtHandle_t library, const Gemm& problem, const LibraryOptions& options)
      : library_(library),
        problem_(problem),
        options_(options),
        b_(problem.b, problem.dtype, problem.batch, problem.depth, problem.columns),
        a_(problem.a, problem.dtype, problem.batch, problem.rows, problem.depth),
        result_({problem.result, false, problem.columns, problem.batch > 1 ? problem.rows * problem.columns : 0},
                options.widens_result ? compute_type(problem.dtype) : problem.dtype, problem.batch, problem.rows,
                problem.columns) {
    const bool rounds = options.allows_tf32 && problem.dtype == DType::Float32;
    const cublasComputeType_t single = rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const cublasComputeType_t compute = problem.dtype == DType::Int8      ? CUBLAS_COMPUTE_32I
                                        : problem.dtype == DType::Float64 ? CUBLAS_COMPUTE_64F
                                                                          : single;
    check(cublasLtMatmulDescCreate(operation_.out(), compute, type_and_size(compute_type(problem.dtype)).first));
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.b.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.a.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, kind_of(options.epilogue));
    if (options.epilogue.bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, options.epilogue.bias);
  }

  std::vector<int64_t> key() const {
    const auto& [dtype, batch, rows, columns, depth, a, b, result] = problem_;
    std::vector<int64_t> numbers = {static_cast<int64_t>(dtype), batch, rows, columns, depth,
                                    kind_of(options_.epilogue)};
    for (const Matrices& each : {a, b})
      numbers.insert(numbers.end(), {int64_t{each.by_columns}, each.leading_stride, each.batch_stride});
    for (const bool flag : {options_.epilogue.residual != nullptr, options_.allows_tf32, options_.tuner != nullptr,
                            options_.widens_result})
      numbers.push_back(int64_t{flag});
    numbers.insert(numbers.end(), {a_.alignment, b_.alignment, result_.alignment});
    return numbers;
  }

  std::vector<cublasLtMatmulHeuristicResult_t> suggestions() const {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    check(cublasLtMatmulPreferenceCreate(preference.out()));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspace);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result_.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_.alignment);
    std::vector<cublasLtMatmulHeuristicResult_t> found(options_.tuner ? kMaxSuggestions : 1);
    int count = 0;
    supported(cublasLtMatmulAlgoGetHeuristic(library_, operation_, b_, a_, result_, result_, preference,
                                             static_cast<int>(found.size()), found.data(), &count));
    found.resize(count);
    return found;
  }

  bool run(const cublasLtMatmulHeuristicResult_t& choice, const Allocator& workspace) const {
    static constexpr std::array<float, 2> kFloats = {0, 1};
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    static constexpr std::array<int32_t, 2> kIntegers = {0, 1};
    const auto factor = [&](bool is_one) -> const void* {
      if (problem_.dtype == DType::Int8) return &kIntegers.at(is_one);
      return problem_.dtype == DType::Float64 ? static_cast<const void*>(&kDoubles.at(is_one)) : &kFloats.at(is_one);
    };
    const void* residual = options_.epilogue.residual;
    return supported(cublasLtMatmul(library_, operation_, factor(true), problem_.b.data, b_, problem_.a.data, a_,
                                    factor(residual != nullptr), residual != nullptr ? residual : problem_.result,
                                    result_, problem_.result, result_, &choice.algo, workspace(choice.workspaceSize),
                                    choice.workspaceSize, Gpu::stream()));
  }

 private:
  template <typename Setting>
  void set(cublasLtMatmulDescAttributes_t attribute, Setting value) {
    check(cublasLtMatmulDescSetAttribute(operation_, attribute, static_cast<const void*>(&value), sizeof(Setting)));
  }

  cublasLtHandle_t library_;
  const Gemm& problem_;
  const LibraryOptions& options_;
  Layout b_;
  Layout a_;
  Layout result_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
};

Gemm part_of(Gemm problem, int64_t first) {
  const int64_t skipped = first * type_and_size(problem.dtype).second;
  problem.batch = std::min(kMaxBatch, problem.batch - first);
  problem.a.data += skipped * problem.a.batch_stride;
  problem.b.data += skipped * problem.b.batch_stride;
  problem.result += skipped * problem.rows * problem.columns;
  return problem;
}

}  // namespace

void Gpu::load_gemms(DType dtype) {
  constexpr int64_t kSize = 1024;
  const Gemm problem{dtype, 1, kSize, kSize, kSize, {nullptr, false, kSize, 0}, {nullptr, true, kSize, 0}, nullptr};
  const LibraryOptions options;
  const InContext context(*this);
  const std::scoped_lock lock(cublas_mutex_);
  if (cublas_ == nullptr) check(cublasLtCreate(&cublas_));
  LtMatmul(cublas_, problem, options).suggestions();
}

bool Gpu::multiply(const Gemm& problem, const LibraryOptions& options, const Allocator& workspace) {
  if (!libraries_have(architecture_, problem.dtype)) return false;
  const auto addresses =
      reinterpret_cast<uintptr_t>(options.epilogue.bias) | reinterpret_cast<uintptr_t>(options.epilogue.residual);
  if (addresses % kEpilogueAlignment != 0 || (problem.batch > 1 && !options.epilogue.is_empty())) return false;
  const Current current(*this);
  const std::scoped_lock lock(cublas_mutex_);
  if (cublas_ == nullptr) check(cublasLtCreate(&cublas_));
  for (int64_t first = 0; first < problem.batch; first += kMaxBatch) {
    const Gemm part = part_of(problem, first);
    const LtMatmul matmul(cublas_, part, options);
    const std::vector<int64_t> key = matmul.key();
    if (const auto known = gemm_algorithms_.find(key)) {
      if (!*known || !matmul.run(**known, workspace)) return false;
      continue;
    }
    const std::vector<cublasLtMatmulHeuristicResult_t> found = matmul.suggestions();
    const std::optional<size_t> choice =
        choose_algorithm(options.tuner, fmt::format("cuBLASLt {} {}", cublasLtGetVersion(), key), found.size(),
                         [&](size_t i) { return matmul.run(found[i], workspace); });
    using Algorithm = std::optional<cublasLtMatmulHeuristicResult_t>;
    gemm_algorithms_.add(key, std::make_shared<Algorithm>(choice ? Algorithm(found[*choice]) : std::nullopt));
    if (!choice) return false;
  }
  return true;
}

}  // namespace ndg::core::helpers::cuda

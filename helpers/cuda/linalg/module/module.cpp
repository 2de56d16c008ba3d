// This module calls cuSOLVER, or cuBLAS where that has a batched routine for small matrices.
#include <cublas_v2.h>
#include <cusolverDn.h>

#include <algorithm>

#include "helpers/cuda/linalg/solver.h"
#include "helpers/cuda/module/library_version.h"
#include "helpers/cuda/module/owned.h"
#include "libnd4j/error.h"

namespace ndg::core::helpers::cuda {
namespace {

// The batched routines give each matrix one block or so.
constexpr int kMaxBatchedLu = 256;

void check(cusolverStatus_t status) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail(status == CUSOLVER_STATUS_ALLOC_FAILED ? Status::OutOfMemory : Status::DeviceError,
       "cuSOLVER failed with status {}", static_cast<int>(status));
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Status::OutOfMemory : Status::DeviceError, "cuBLAS: {}",
       cublasGetStatusString(status));
}

// The libraries have a function for each type, whose names differ in one letter.
#define NDG_TYPED(prefix, name) std::get<std::is_same_v<T, double>>(std::pair(&prefix##S##name, &prefix##D##name))

template <typename Work>
void with_type_of(const MatrixStack& stack, const Work& work) {
  stack.dtype == DType::Float64 ? work(double{}) : work(float{});
}

template <typename T>
T* matrix(const MatrixStack& stack, int64_t index = 0) {
  return static_cast<T*>(stack.data) + index * stack.rows * stack.columns;
}

template <typename T>
T** addresses(const MatrixStack& stack) {
  return static_cast<T**>(stack.addresses);
}

template <typename T>
T* borrow(const Allocator& workspace, int64_t count) {
  return static_cast<T*>(workspace(count * sizeof(T)));
}

bool is_batched(const MatrixStack& a) { return a.count > 1 && a.rows <= kMaxBatchedLu; }
cublasOperation_t operation(bool transposes) { return transposes ? CUBLAS_OP_T : CUBLAS_OP_N; }

class GpuSolver final : public Solver {
 public:
  GpuSolver() {
    check(cusolverDnCreate(solver_.out()));
    check(cublasCreate(blas_.out()));
  }

  void factor_lu(const MatrixStack& a, int* pivots, int* statuses, const Allocator& workspace) override {
    with_type_of(a, [&]<typename T>(T) {
      const int n = a.rows;
      if (is_batched(a))
        return check(NDG_TYPED(cublas, getrfBatched)(blas_, n, addresses<T>(a), n, pivots, statuses, a.count));
      int size = 0;
      check(NDG_TYPED(cusolverDn, getrf_bufferSize)(solver_, n, n, matrix<T>(a), n, &size));
      for (int64_t i = 0; i < a.count; ++i) {
        check(NDG_TYPED(cusolverDn, getrf)(solver_, n, n, matrix<T>(a, i), n, borrow<T>(workspace, size),
                                           pivots + i * n, statuses + i));
      }
    });
  }

  void solve_factored(const MatrixStack& factors, const int* pivots, bool transposes, const MatrixStack& b,
                      const Allocator& workspace) override {
    with_type_of(b, [&]<typename T>(T) {
      const int n = b.rows;
      int status = 0;
      if (is_batched(factors)) {
        return check(NDG_TYPED(cublas, getrsBatched)(blas_, operation(transposes), n, b.columns, addresses<T>(factors),
                                                     n, pivots, addresses<T>(b), n, &status, b.count));
      }
      for (int64_t i = 0; i < b.count; ++i) {
        check(NDG_TYPED(cusolverDn, getrs)(solver_, operation(transposes), n, b.columns, matrix<T>(factors, i), n,
                                           pivots + i * n, matrix<T>(b, i), n, borrow<int>(workspace, 1)));
      }
    });
  }

  void factor_cholesky(const MatrixStack& a, int* statuses, const Allocator& workspace) override {
    with_type_of(a, [&]<typename T>(T) {
      constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
      const int n = a.rows;
      if (a.count > 1)
        return check(NDG_TYPED(cusolverDn, potrfBatched)(solver_, kLower, n, addresses<T>(a), n, statuses, a.count));
      int size = 0;
      check(NDG_TYPED(cusolverDn, potrf_bufferSize)(solver_, kLower, n, matrix<T>(a), n, &size));
      check(NDG_TYPED(cusolverDn, potrf)(solver_, kLower, n, matrix<T>(a), n, borrow<T>(workspace, size), size,
                                         statuses));
    });
  }

  void solve_triangular(const MatrixStack& a, bool is_lower, bool transposes, const MatrixStack& b) override {
    with_type_of(a, [&]<typename T>(T) {
      const cublasFillMode_t half = is_lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
      const T one = 1;
      const int n = a.rows;
      check(a.count > 1
                ? NDG_TYPED(cublas, trsmBatched)(blas_, CUBLAS_SIDE_LEFT, half, operation(transposes),
                                                 CUBLAS_DIAG_NON_UNIT, n, b.columns, &one, addresses<T>(a), n,
                                                 addresses<T>(b), n, a.count)
                : NDG_TYPED(cublas, trsm_v2)(blas_, CUBLAS_SIDE_LEFT, half, operation(transposes), CUBLAS_DIAG_NON_UNIT,
                                             n, b.columns, &one, matrix<T>(a), n, matrix<T>(b), n));
    });
  }

  void factor_qr(const MatrixStack& a, const MatrixStack& q, const Allocator& workspace) override {
    with_type_of(a, [&]<typename T>(T) {
      constexpr int kAlignment = 64;
      const int m = a.rows;
      const int reflectors = std::min(m, a.columns);
      int to_factor = 0;
      int to_expand = 0;
      check(NDG_TYPED(cusolverDn, geqrf_bufferSize)(solver_, m, a.columns, matrix<T>(a), m, &to_factor));
      check(NDG_TYPED(cusolverDn, orgqr_bufferSize)(solver_, m, q.columns, reflectors, matrix<T>(q), m, nullptr,
                                                    &to_expand));
      const int size = (std::max(to_factor, to_expand) / kAlignment + 1) * kAlignment;
      T* work = borrow<T>(workspace, int64_t{size} + reflectors + 1);
      T* scales = work + size;
      int* status = reinterpret_cast<int*>(scales + reflectors);
      for (int64_t i = 0; i < a.count; ++i) {
        check(NDG_TYPED(cusolverDn, geqrf)(solver_, m, a.columns, matrix<T>(a, i), m, scales, work, size, status));
        check(NDG_TYPED(cublas, copy_v2)(blas_, m * reflectors, matrix<T>(a, i), 1, matrix<T>(q, i), 1));
        check(NDG_TYPED(cusolverDn, orgqr)(solver_, m, q.columns, reflectors, matrix<T>(q, i), m, scales, work, size,
                                           status));
      }
    });
  }

  void factor_svd(const MatrixStack& a, void* values, const MatrixStack& u, const MatrixStack& v, bool finds_vectors,
                  double tolerance, int* statuses, const Allocator& workspace) override {
    Owned<gesvdjInfo_t, cusolverDnDestroyGesvdjInfo> settings;
    check(cusolverDnCreateGesvdjInfo(settings.out()));
    if (tolerance > 0) check(cusolverDnXgesvdjSetTolerance(settings, tolerance));
    with_type_of(a, [&]<typename T>(T) {
      const cusolverEigMode_t job = finds_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
      const int m = a.rows;
      const int n = a.columns;
      T* s = static_cast<T*>(values);
      int size = 0;
      if (std::max(m, n) <= kMaxBatchedSvd) {
        check(NDG_TYPED(cusolverDn, gesvdjBatched_bufferSize)(solver_, job, m, n, matrix<T>(a), m, s, matrix<T>(u), m,
                                                              matrix<T>(v), n, &size, settings, a.count));
        return check(NDG_TYPED(cusolverDn, gesvdjBatched)(solver_, job, m, n, matrix<T>(a), m, s, matrix<T>(u), m,
                                                          matrix<T>(v), n, borrow<T>(workspace, size), size, statuses,
                                                          settings, a.count));
      }
      const int is_thin = u.columns < m || v.columns < n ? 1 : 0;
      check(NDG_TYPED(cusolverDn, gesvdj_bufferSize)(solver_, job, is_thin, m, n, matrix<T>(a), m, s, matrix<T>(u), m,
                                                     matrix<T>(v), n, &size, settings));
      for (int64_t i = 0; i < a.count; ++i) {
        check(NDG_TYPED(cusolverDn, gesvdj)(solver_, job, is_thin, m, n, matrix<T>(a, i), m, s + i * std::min(m, n),
                                            matrix<T>(u, i), m, matrix<T>(v, i), n, borrow<T>(workspace, size), size,
                                            statuses + i, settings));
      }
    });
  }

  void factor_symmetric(const MatrixStack& a, void* values, bool finds_vectors, int* statuses,
                        const Allocator& workspace) override {
    with_type_of(a, [&]<typename T>(T) {
      constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
      const cusolverEigMode_t job = finds_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
      const int n = a.rows;
      T* w = static_cast<T*>(values);
      int size = 0;
      if (a.count > 1 && n <= kMaxBatchedSvd) {
        Owned<syevjInfo_t, cusolverDnDestroySyevjInfo> settings;
        check(cusolverDnCreateSyevjInfo(settings.out()));
        check(NDG_TYPED(cusolverDn, syevjBatched_bufferSize)(solver_, job, kLower, n, matrix<T>(a), n, w, &size,
                                                             settings, a.count));
        return check(NDG_TYPED(cusolverDn, syevjBatched)(solver_, job, kLower, n, matrix<T>(a), n, w,
                                                         borrow<T>(workspace, size), size, statuses, settings,
                                                         a.count));
      }
      check(NDG_TYPED(cusolverDn, syevd_bufferSize)(solver_, job, kLower, n, matrix<T>(a), n, w, &size));
      for (int64_t i = 0; i < a.count; ++i) {
        check(NDG_TYPED(cusolverDn, syevd)(solver_, job, kLower, n, matrix<T>(a, i), n, w + i * n,
                                           borrow<T>(workspace, size), size, statuses + i));
      }
    });
  }

 private:
  Owned<cusolverDnHandle_t, cusolverDnDestroy> solver_;
  Owned<cublasHandle_t, cublasDestroy_v2> blas_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const LibraryModule<Solver> ndg_solver_module = {
    NDGRAPH_VERSION, []() -> Solver* { return new GpuSolver; }, [] { return version_of(cusolverGetProperty, check); }};

}  // namespace ndg::core::helpers::cuda

// What the solver module offers: cuSOLVER's and cuBLAS's factorisations, on the thread's GPU and its main stream.
#pragma once

#include "helpers/cuda/library_module.h"

namespace ndg::core::helpers::cuda {

// Dense matrices of float32 or float64, each in column-major order. None of the sizes is 0.
struct MatrixStack {
  DType dtype;
  int count;
  int rows;
  int columns;
  void* data;
  void* addresses;  // Of each matrix, on the GPU, if there are several.
};

// Each works in place, and leaves in `statuses` what LAPACK would return for each matrix.
class Solver {
 public:
  // It takes matrices up to this size all at once, and then gives both sets of singular vectors in full.
  static constexpr int kMaxBatchedSvd = 32;

  virtual ~Solver() = default;

  virtual void factor_lu(const MatrixStack& a, int* pivots, int* statuses, const Allocator& workspace) = 0;
  virtual void solve_factored(const MatrixStack& factors, const int* pivots, bool transposes, const MatrixStack& b,
                              const Allocator& workspace) = 0;
  virtual void factor_cholesky(const MatrixStack& a, int* statuses, const Allocator& workspace) = 0;
  virtual void solve_triangular(const MatrixStack& a, bool is_lower, bool transposes, const MatrixStack& b) = 0;
  virtual void factor_qr(const MatrixStack& a, const MatrixStack& q, const Allocator& workspace) = 0;
  // With a tolerance of 0, it iterates to the dtype's precision.
  virtual void factor_svd(const MatrixStack& a, void* values, const MatrixStack& u, const MatrixStack& v,
                          bool finds_vectors, double tolerance, int* statuses, const Allocator& workspace) = 0;
};

const LibraryModule<Solver>& solver_module();

}  // namespace ndg::core::helpers::cuda

// The solver module exports cuSOLVER's and cuBLAS's factorisations, which run on the thread's GPU and its main stream.
#pragma once

#include "helpers/cuda/library_module.h"

namespace ndg::core::helpers::cuda {

// The matrices are dense, of float32 or float64, and each in column-major order. None of the sizes is 0.
struct MatrixStack {
  DType dtype;
  int count;
  int rows;
  int columns;
  void* data;
  void* addresses;  // If there are several matrices, this array on the GPU points to each.
};

// Each routine works in place, and leaves in `statuses` what LAPACK would return for each matrix.
class Solver {
 public:
  // The SVD takes matrices up to this size all at once, and then gives both sets of singular vectors in full.
  static constexpr int kMaxBatchedSvd = 32;

  virtual ~Solver() = default;

  virtual void factor_lu(const MatrixStack& a, int* pivots, int* statuses, const Allocator& workspace) = 0;
  virtual void solve_factored(const MatrixStack& factors, const int* pivots, bool transposes, const MatrixStack& b,
                              const Allocator& workspace) = 0;
  virtual void factor_cholesky(const MatrixStack& a, int* statuses, const Allocator& workspace) = 0;
  virtual void solve_triangular(const MatrixStack& a, bool is_lower, bool transposes, const MatrixStack& b) = 0;
  virtual void factor_qr(const MatrixStack& a, const MatrixStack& q, const Allocator& workspace) = 0;
  // A tolerance of 0 means the dtype's precision.
  virtual void factor_svd(const MatrixStack& a, void* values, const MatrixStack& u, const MatrixStack& v,
                          bool finds_vectors, double tolerance, int* statuses, const Allocator& workspace) = 0;
  // Reads the lower triangles, and leaves the eigenvectors in their place if it is asked for them.
  virtual void factor_symmetric(const MatrixStack& a, void* values, bool finds_vectors, int* statuses,
                                const Allocator& workspace) = 0;
};

const LibraryModule<Solver>& solver_module();

}  // namespace ndg::core::helpers::cuda

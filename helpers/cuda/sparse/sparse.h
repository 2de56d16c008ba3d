// These are cuSPARSE's SpMV, SpMM and SpGEMM. They are in a module that is loaded on first use, as the library is
// large.
#pragma once

#include "helpers/cuda/library_module.h"
#include "helpers/sparse/problems.h"

namespace ndg::core::helpers::cuda {

// Computes c = a b, where b and c are dense and C-contiguous.
void multiply_sparse(Device device, const sparse::Compressed& a, const View& b, const View& c);
// All three matrices are CSR. The call runs out of memory if there are too many terms to hold at once.
void multiply_sparse(Device device, const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                     const sparse::AllocateEntries& allocate);

// The module does the same two on the thread's GPU and its main stream.
class SparseLibrary {
 public:
  virtual ~SparseLibrary() = default;

  virtual void multiply(const sparse::Compressed& a, const View& b, const View& c, const Allocator& workspace) = 0;
  virtual void multiply(const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                        const sparse::AllocateEntries& allocate, const Allocator& first, const Allocator& second) = 0;
};

const LibraryModule<SparseLibrary>& sparse_module();

}  // namespace ndg::core::helpers::cuda

// cuSPARSE's products. They are in a module that is loaded on first use, as the library is large.
#pragma once

#include "helpers/cuda/library_module.h"
#include "helpers/sparse/problems.h"

namespace ndg::core::helpers::cuda {

// Both views are C-contiguous.
void multiply_sparse(Device device, const sparse::Compressed& a, const View& b, const View& c);
// All three are by rows. It runs out of memory if there are too many terms to hold at once.
void multiply_sparse(Device device, const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                     const sparse::AllocateEntries& allocate);

// The same, on the thread's GPU and its main stream.
class SparseLibrary {
 public:
  virtual ~SparseLibrary() = default;

  virtual void multiply(const sparse::Compressed& a, const View& b, const View& c, const Allocator& workspace) = 0;
  virtual void multiply(const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                        const sparse::AllocateEntries& allocate, const Allocator& first, const Allocator& second) = 0;
};

const LibraryModule<SparseLibrary>& sparse_module();

}  // namespace ndg::core::helpers::cuda

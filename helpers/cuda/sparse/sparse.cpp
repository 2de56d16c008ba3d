#include "helpers/cuda/sparse/sparse.h"

namespace ndg::core::helpers::cuda {

const LibraryModule<SparseLibrary>& sparse_module() {
  static const auto& loaded =
      LibraryModule<SparseLibrary>::load("cuSPARSE", "ndgraph_cuda_sparse", "ndg_sparse_module");
  return loaded;
}

void multiply_sparse(Device device, const sparse::Compressed& a, const View& b, const View& c) {
  sparse_module().use(device,
                      [&](SparseLibrary& library) { library.multiply(a, b, c, Workspace(device).allocator()); });
}

void multiply_sparse(Device device, const sparse::Compressed& a, const sparse::Compressed& b, sparse::Compressed& c,
                     const sparse::AllocateEntries& allocate) {
  Workspace first(device);
  Workspace second(device);
  sparse_module().use(device, [&](SparseLibrary& library) {
    library.multiply(a, b, c, allocate, first.allocator(), second.allocator());
  });
}

}  // namespace ndg::core::helpers::cuda

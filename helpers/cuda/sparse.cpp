#include "helpers/cuda/sparse.h"

namespace ndg::core::helpers::cuda {
namespace {

Allocator null_without_room(Workspace& workspace) {
  return [allocate = workspace.allocator()](size_t bytes) -> void* {
    try {
      return allocate(std::max<size_t>(bytes, 1));
    } catch (const Error& error) {
      if (error.status() != Status::OutOfMemory) throw;
      return nullptr;
    }
  };
}

}  // namespace

const LibraryModule<SparseLibrary>& sparse_module() {
  static const auto& loaded =
      LibraryModule<SparseLibrary>::load("cuSPARSE", "libndgraph_cuda_sparse.so", "ndg_sparse_module");
  return loaded;
}

void multiply_sparse(Device device, const sparse::Compressed& a, const View& b, const View& product) {
  sparse_module().use(device,
                      [&](SparseLibrary& library) { library.multiply(a, b, product, Workspace(device).allocator()); });
}

void multiply_sparse(Device device, const sparse::Compressed& a, const sparse::Compressed& b,
                     sparse::Compressed& product, const sparse::AllocateEntries& allocate) {
  Workspace first(device);
  Workspace second(device);
  sparse_module().use(device, [&](SparseLibrary& library) {
    library.multiply(a, b, product, allocate, null_without_room(first), null_without_room(second));
  });
}

}  // namespace ndg::core::helpers::cuda

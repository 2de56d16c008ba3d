// ONNX's types and tensors.
#pragma once

#include <map>

#include "formats/onnx/messages.h"
#include "ir/graph.h"
#include "libnd4j/platform/path.h"

namespace ndg::core::onnx {

// Fails with Status::Unsupported, and the type's name, for one that has no dtype here.
DType dtype_of(int64_t number);

// Sets the container, dtype, shape and size names that a graph declares for an input or output.
void read_declared_type(const ndg_onnx_Value* declared, ValueInfo& info);

// This holds the model's path, which is empty if it came as bytes, and how much has been read of each of its data
// files.
struct ModelFiles {
  Path path;
  std::map<Path, uintmax_t> bytes_read{};
  int64_t bytes_for_sparse = 64 << 20;  // Sparse tensors may still take this much more than their entries allow.
};

// A table is a tensor that the model takes rows of. A large one with external data stays in its file.
NDArray read_tensor(const ndg_onnx_Tensor* tensor, ModelFiles& model, bool is_table = false);
// Gives a sparse matrix if that is wanted and the rank is 2, and otherwise an array.
Value read_sparse_tensor(const ndg_onnx_SparseTensor* tensor, ModelFiles& model, bool wants_sparse = false);

}  // namespace ndg::core::onnx

// A device's kernel, or cuSPARSE, sees a sparse matrix in this plain form.
#pragma once

#include <functional>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::sparse {

// The matrix is CSR, or CSC if it is by columns, and has at least one entry. The dtype is float32 or float64, or on the
// CPU int64.
struct Compressed {
  DType dtype;
  bool by_columns;
  int64_t rows;
  int64_t columns;
  int64_t entries;
  int32_t* offsets;
  int32_t* indices;
  std::byte* values;
};

// A SpGEMM's result has its offsets from the start. The kernel calls this for room for the entries, once it has counted
// them.
using AllocateEntries = std::function<void(Compressed& c, int64_t entries)>;

}  // namespace ndg::core::helpers::sparse

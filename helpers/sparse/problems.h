// The plain form in which a device's kernel, or cuSPARSE, sees a sparse matrix.
#pragma once

#include <functional>

#include "libnd4j/array/view.h"

namespace ndg::core::helpers::sparse {

// CSR, or CSC if it is by columns. It has entries. The dtype is float32 or float64, or on the CPU int64.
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

// A product's offsets are there from the start. Once it knows its count of entries, this gives it room for them.
using AllocateEntries = std::function<void(Compressed& c, int64_t entries)>;

}  // namespace ndg::core::helpers::sparse

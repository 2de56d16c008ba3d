#pragma once

#include <vector>

#include "libnd4j/array/ndarray.h"

namespace ndg::core {

// Work that repeats, with sizes that creep up, takes its host arrays from here in the same order each time. So it gets
// the memory that it had the last time, and seldom allocates any.
class ReusedArrays {
 public:
  void rewind() { used_ = 0; }
  // The array is in C order. It has new memory if the last one in its place is too small, or is still in use.
  NDArray next(DType dtype, const Shape& shape);

 private:
  std::vector<NDArray> vectors_;
  size_t used_ = 0;
};

}  // namespace ndg::core

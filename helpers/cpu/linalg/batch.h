// A Batch runs a LAPACK routine over a stack of matrices on the CPU.
#pragma once

#include <functional>

#include "helpers/cpu/linalg/library.h"
#include "helpers/matrix_stacks.h"

namespace ndg::core::helpers::lapack {

class Batch : public ColumnMajorStack {
 public:
  Batch(DType element_type, const Shape& sizes) : ColumnMajorStack(Device::cpu(), element_type, sizes) {}
  Batch(DType element_type, const View& source) : ColumnMajorStack(Device::cpu(), element_type, source) {}

  int step() const { return std::max(rows(), 1); }
  template <typename T>
  T* at(int64_t index) const {
    return as<T>() + index * rows() * columns();
  }

  // Calls work(index) for each matrix. Small ones are shared out between threads, and a large one gets them all.
  void for_each(const std::function<void(int64_t)>& work) const;
  // Calls work(routines, index) for each matrix, with the routines for the batch's dtype.
  template <typename Work>
  void apply(const Work& work) const {
    for_each(
        [&](int64_t index) { dtype == DType::Float64 ? work(module().wide, index) : work(module().single, index); });
  }
};

}  // namespace ndg::core::helpers::lapack

// Stacks of matrices as LAPACK takes them, and the loop over them.
#pragma once

#include <functional>

#include "helpers/lapack/routines.h"
#include "libnd4j/view.h"

namespace ndg::core::helpers::lapack {

// Loads the module on first use.
const Module& module();

// Each matrix is in column-major order, and of float32 or float64.
class Matrices : public Scratch {
 public:
  Matrices(DType element_type, const Shape& sizes);
  // A copy, since LAPACK overwrites its input.
  Matrices(DType element_type, const View& source);

  int rows() const { return static_cast<int>(shape[rank() - 2]); }
  int columns() const { return static_cast<int>(shape.back()); }
  int step() const { return std::max(rows(), 1); }
  template <typename T>
  T* at(int64_t index) const {
    return as<T>() + index * rows() * columns();
  }

  // Calls work(index) for each matrix. Small ones are shared out between threads, and a large one gets them all.
  void for_each(const std::function<void(int64_t)>& work) const;
  // Calls work(routines, index), with the routines of its dtype.
  template <typename Work>
  void apply(const Work& work) const {
    for_each(
        [&](int64_t index) { dtype == DType::Float64 ? work(module().wide, index) : work(module().single, index); });
  }
};

View transposed(const View& matrices);

}  // namespace ndg::core::helpers::lapack

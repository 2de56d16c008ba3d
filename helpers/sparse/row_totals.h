#pragma once

#include "helpers/sparse/keys.h"

namespace ndg::core::helpers::sparse {

// Reductions over one or both axes of a matrix that is not of blocks. As in a Program, a row is what one total spans.
class RowTotals {
 public:
  RowTotals(const ArrayMath& on, const SparseMatrix& pattern, AxisSet axes);

  // From a term for each stored entry, and one that stands for each of a row's other elements. The result has size 1 on
  // the reduced axes.
  NDArray of(const Instruction& reduction, const NDArray& terms, const NDArray& absent) const;

 private:
  NDArray combine(Primitive reduction, const NDArray& terms) const;

  ArrayMath on_;
  Shape shape_;
  int64_t length_;
  std::optional<NDArray> rows_;  // Of each entry, unless there is only one.
  NDArray stored_;               // The count of each row's entries.
};

}  // namespace ndg::core::helpers::sparse

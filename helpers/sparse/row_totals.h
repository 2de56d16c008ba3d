#pragma once

#include "helpers/sparse/keys.h"

namespace ndg::core::helpers::sparse {

// RowTotals reduces over one or both axes of a CSR or CSC matrix. As in a Program, a row is what one total spans.
class RowTotals {
 public:
  RowTotals(const ArrayMath& on, const SparseMatrix& pattern, AxisSet axes);

  // `terms` has a term for each stored entry, and `absent` stands for each of a row's other elements. The result has
  // size 1 on the reduced axes.
  NDArray of(const Instruction& reduction, const NDArray& terms, const NDArray& absent) const;

 private:
  NDArray combine(Primitive reduction, const NDArray& terms) const;

  ArrayMath on_;
  Shape shape_;
  int64_t length_;
  std::optional<NDArray> rows_;  // This has each entry's row, unless there is only one row.
  NDArray stored_;               // This counts each row's entries.
};

}  // namespace ndg::core::helpers::sparse

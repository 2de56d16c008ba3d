// Some of a matrix's rows or columns, several matrices as one, and a matrix's entries in other places.
#pragma once

#include <functional>

#include "helpers/sparse/keys.h"

namespace ndg::core::helpers::sparse {

// `chosen` is a vector of indices, as helpers::take has them. The result has the same format.
SparseMatrix take(const ArrayMath& on, const SparseMatrix& matrix, const NDArray& chosen, int64_t axis);

// The result has the format of the first.
SparseMatrix concatenate(const ArrayMath& on, const std::vector<SparseMatrix>& parts, int64_t axis, DType dtype);

// move(row, column) gives an entry's new row and column, in range. The result is not of blocks.
using Move = std::function<std::pair<Expr, Expr>(const Expr& row, const Expr& column)>;
SparseMatrix moved(const ArrayMath& on, const SparseMatrix& matrix, const Shape& shape, const Move& move);

NDArray diagonal(const ArrayMath& on, const SparseMatrix& matrix);

// The numbers that belong to some ranges, one after another.
struct Ranges {
  // Range i is from offsets[chosen[i]] up to offsets[chosen[i] + 1].
  static Ranges of(const ArrayMath& on, const NDArray& offsets, const NDArray& chosen);

  NDArray starts;  // Of each range among the numbers, and then their count.
  NDArray owners;  // For each number, its range.
  NDArray numbers;
};

}  // namespace ndg::core::helpers::sparse

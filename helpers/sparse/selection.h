// These functions select a matrix's rows or columns, concatenate matrices, and move entries.
#pragma once

#include <functional>

#include "helpers/sparse/keys.h"

namespace ndg::core::helpers::sparse {

// `chosen` is a vector of indices, as helpers::take has them. The result has the same format.
SparseMatrix take(const ArrayMath& on, const SparseMatrix& matrix, const NDArray& chosen, int64_t axis);

// The result has the format of the first part.
SparseMatrix concatenate(const ArrayMath& on, const std::vector<SparseMatrix>& parts, int64_t axis, DType dtype);

// move(row, column) gives an entry's new row and column, which must be in range. The result is CSR or CSC.
using Move = std::function<std::pair<Expr, Expr>(const Expr& row, const Expr& column)>;
SparseMatrix moved(const ArrayMath& on, const SparseMatrix& matrix, const Shape& shape, const Move& move);

NDArray diagonal(const ArrayMath& on, const SparseMatrix& matrix);

// Ranges lists the numbers of several ranges, one range after another.
struct Ranges {
  // Range i is from offsets[chosen[i]] up to offsets[chosen[i] + 1].
  static Ranges of(const ArrayMath& on, const NDArray& offsets, const NDArray& chosen);

  NDArray starts;  // Range i starts at numbers[starts[i]], and the last element is the count of numbers.
  NDArray owners;  // This has each number's range.
  NDArray numbers;
};

}  // namespace ndg::core::helpers::sparse

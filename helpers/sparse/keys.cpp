#include "helpers/sparse/keys.h"

#include <algorithm>

#include "libnd4j/error.h"

namespace ndg::core::helpers::sparse {
namespace {

// Marks each sorted key that differs from the one before.
NDArray first_of_each(const ArrayMath& on, const NDArray& sorted) {
  const int64_t pairs = std::max<int64_t>(sorted.count() - 1, 0);
  const NDArray differs = on.map(DType::Bool, {pairs}, {part_of(sorted, 0, pairs), part_of(sorted, 1, pairs)},
                                 [](const Exprs& x, const Expr&) { return x[0] != x[1]; });
  return on.join({on.full(DType::Bool, {sorted.count() - pairs}, true), differs}, DType::Bool);
}

// Adds up the values at the indices that their keys have in `all`.
NDArray spread(const ArrayMath& on, const NDArray& all, const NDArray& keys, const NDArray& values) {
  Shape shape = values.shape();
  shape[0] = all.count();
  NDArray result = on.full(values.dtype(), shape, 0);
  if (all.count() > 0) on.put(result, on.count_up_to(part_of(all, 1, all.count() - 1), keys), values, Combine::Add);
  return result;
}

}  // namespace

void check_entry_count(int64_t count) {
  require(count <= SparseMatrix::kMaxSize, "a sparse matrix has at most {} entries, not {}", SparseMatrix::kMaxSize,
          count);
}

NDArray line_of_each(const ArrayMath& on, const SparseMatrix& matrix) {
  return on.count_up_to(part_of(matrix.offsets.value(), 1, matrix.lines()), on.sequence(matrix.indices.count()));
}

NDArray coordinates_along(const ArrayMath& on, const SparseMatrix& matrix, int64_t axis) {
  return axis == matrix.format.axis ? line_of_each(on, matrix) : on.copy(matrix.indices, DType::Int64);
}

NDArray keys_of(const ArrayMath& on, const SparseMatrix& matrix) {
  if (matrix.format.is_block) return on.copy(matrix.indices, DType::Int64);
  return on.integers(matrix.indices.count(), {line_of_each(on, matrix), matrix.indices},
                     [&](const Exprs& x, const Expr&) { return x[0] * Expr::parameter(matrix.line_length()) + x[1]; });
}

NDArray distinct(const ArrayMath& on, const NDArray& keys) {
  const NDArray sorted = on.take(keys, on.stable_order(keys));
  return on.take(sorted, on.true_indices(first_of_each(on, sorted)));
}

SparseMatrix from_rising_keys(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& keys,
                              const NDArray& values) {
  check_sparse_shape(shape);
  check_entry_count(keys.count());
  if (format.is_block) return {format, shape, values, on.copy(keys, DType::Int32), {}};
  const int64_t length = std::max<int64_t>(shape[1 - format.axis], 1);
  const NDArray indices = on.map(DType::Int32, keys.shape(), {keys},
                                 [&](const Exprs& x, const Expr&) { return x[0] % Expr::parameter(length); });
  const NDArray offsets = on.count_up_to(keys, on.sequence(shape[format.axis] + 1, -1, length));
  return {format, shape, values, indices, on.copy(offsets, DType::Int32)};
}

SparseMatrix from_keys(const ArrayMath& on, SparseFormat format, const Shape& shape, const NDArray& keys,
                       const NDArray& values) {
  const NDArray order = on.stable_order(keys);
  const NDArray sorted = on.take(keys, order);
  const NDArray rising = on.take(sorted, on.true_indices(first_of_each(on, sorted)));
  const NDArray ordered = on.take(values, order);
  return from_rising_keys(on, format, shape, rising,
                          rising.count() == keys.count() ? ordered : spread(on, rising, sorted, ordered));
}

std::vector<SparseMatrix> on_common_pattern(const ArrayMath& on, std::vector<SparseMatrix> matrices) {
  const SparseMatrix first = matrices.front();
  const auto shares_pattern = [&](const SparseMatrix& each) {
    return each.indices.has_same_elements(first.indices) &&
           (each.format.is_block || each.offsets.value().has_same_elements(first.offsets.value()));
  };
  if (std::ranges::all_of(matrices, shares_pattern)) return matrices;
  std::vector<NDArray> keys;
  keys.reserve(matrices.size());
  for (const SparseMatrix& each : matrices) keys.push_back(keys_of(on, each));
  const NDArray all = distinct(on, on.join(keys, DType::Int64));
  const SparseMatrix pattern = from_rising_keys(on, first.format, first.shape, all, all);
  for (size_t i = 0; i < matrices.size(); ++i)
    matrices[i] = pattern.with_values(spread(on, all, keys[i], matrices[i].values));
  return matrices;
}

SparseMatrix without_zeros(const ArrayMath& on, const SparseMatrix& matrix) {
  if (matrix.format.is_block) return matrix;
  const NDArray is_kept = on.map(DType::Bool, matrix.values.shape(), {matrix.values},
                                 [](const Exprs& x, const Expr&) { return x[0] != 0; });
  const NDArray kept = on.true_indices(is_kept);
  if (kept.count() == is_kept.count()) return matrix;
  return {matrix.format, matrix.shape, on.take(matrix.values, kept), on.take(matrix.indices, kept),
          on.copy(on.take(on.totals(is_kept), matrix.offsets.value()), DType::Int32)};
}

}  // namespace ndg::core::helpers::sparse

#include "helpers/sparse/selection.h"

#include "helpers/sparse/conversion.h"

namespace ndg::core::helpers::sparse {

Ranges Ranges::of(const ArrayMath& on, const NDArray& offsets, const NDArray& chosen) {
  const int64_t count = chosen.count();
  const NDArray firsts = on.take(part_of(offsets, 0, offsets.count() - 1), chosen);
  const NDArray ends = on.take(part_of(offsets, 1, offsets.count() - 1), chosen);
  const auto difference = [](const Exprs& x, const Expr&) { return x[0] - x[1]; };
  const NDArray starts = on.totals(on.integers(count, {ends, firsts}, difference));
  const int64_t total = on.read(starts, count);
  check_entry_count(total);
  const NDArray owners = on.count_up_to(part_of(starts, 1, count), on.sequence(total));
  const NDArray shifts = on.integers(count, {firsts, part_of(starts, 0, count)}, difference);
  return {starts, owners, on.integers(total, {on.take(shifts, owners)}, [](const Exprs& x, const Expr& position) {
            return x[0] + position;
          })};
}

SparseMatrix take(const ArrayMath& on, const SparseMatrix& matrix, const NDArray& chosen, int64_t axis) {
  const SparseMatrix lines = converted(on, matrix, {axis});
  Shape shape = matrix.shape;
  shape[axis] = chosen.count();
  check_sparse_shape(shape);
  const Ranges entries = Ranges::of(on, lines.offsets.value(), chosen);
  return converted(on,
                   {lines.format, shape, on.take(lines.values, entries.numbers),
                    on.take(lines.indices, entries.numbers), on.copy(entries.starts, DType::Int32)},
                   matrix.format);
}

SparseMatrix concatenate(const ArrayMath& on, const std::vector<SparseMatrix>& parts, int64_t axis, DType dtype) {
  Shape shape = parts.front().shape;
  shape[axis] = 0;
  int64_t entries = 0;
  std::vector<NDArray> values;
  std::vector<NDArray> indices;
  std::vector<NDArray> offsets = {on.sequence(1)};
  for (const SparseMatrix& part : parts) {
    const SparseMatrix lines = converted(on, part, {axis});
    values.push_back(lines.values);
    indices.push_back(lines.indices);
    offsets.push_back(on.integers(lines.lines(), {part_of(lines.offsets.value(), 1, lines.lines())},
                                  [&](const Exprs& x, const Expr&) { return x[0] + Expr::parameter(entries); }));
    shape[axis] += lines.lines();
    check_entry_count(entries += lines.values.count());
  }
  check_sparse_shape(shape);
  return converted(
      on, {{axis}, shape, on.join(values, dtype), on.join(indices, DType::Int32), on.join(offsets, DType::Int32)},
      parts.front().format);
}

SparseMatrix moved(const ArrayMath& on, const SparseMatrix& matrix, const Shape& shape, const Move& move) {
  const SparseMatrix source = compressed(on, matrix);
  const int64_t axis = source.format.axis;
  const NDArray keys =
      on.integers(source.values.count(), {coordinates_along(on, source, 0), coordinates_along(on, source, 1)},
                  [&](const Exprs& x, const Expr&) {
                    const auto [row, column] = move(x[0], x[1]);
                    const Expr length = Expr::parameter(shape[1 - axis]);
                    return axis == 0 ? row * length + column : column * length + row;
                  });
  return from_keys(on, source.format, shape, keys, source.values);
}

NDArray diagonal(const ArrayMath& on, const SparseMatrix& matrix) {
  const SparseMatrix source = compressed(on, matrix);
  const NDArray entries =
      on.true_indices(on.map(DType::Bool, source.values.shape(), {line_of_each(on, source), source.indices},
                             [](const Exprs& x, const Expr&) { return x[0] == x[1]; }));
  NDArray result = on.full(matrix.dtype(), {std::ranges::min(matrix.shape)}, 0);
  on.put(result, on.take(source.indices, entries), on.take(source.values, entries), Combine::Replace);
  return result;
}

}  // namespace ndg::core::helpers::sparse

#include "helpers/sparse/conversion.h"

#include "helpers/sparse/selection.h"

namespace ndg::core::helpers::sparse {
namespace {

NDArray with_axis_first(const NDArray& matrix, int64_t axis) { return matrix.permute({axis, 1 - axis}); }

SparseMatrix compress_lines(const ArrayMath& on, const NDArray& lines, SparseFormat format, const Shape& shape,
                            const NDArray& line_numbers) {
  const NDArray cells = on.flat(lines);
  const NDArray positions = on.true_indices(
      on.map(DType::Bool, cells.shape(), {cells}, [](const Exprs& x, const Expr&) { return x[0] != 0; }));
  const Expr length = Expr::parameter(std::max<int64_t>(lines.shape()[1], 1));
  const NDArray rows =
      on.integers(positions.count(), {positions}, [&](const Exprs& x, const Expr&) { return x[0] / length; });
  const NDArray keys = on.integers(positions.count(), {on.take(line_numbers, rows), positions},
                                   [&](const Exprs& x, const Expr&) { return x[0] * length + x[1] % length; });
  return from_rising_keys(on, format, shape, keys, on.take(cells, positions));
}

// A stable sort keeps each new line in order.
SparseMatrix with_other_axis(const ArrayMath& on, const SparseMatrix& matrix) {
  const NDArray order = on.stable_order(matrix.indices);
  const NDArray offsets = on.count_up_to(on.take(matrix.indices, order), on.sequence(matrix.line_length() + 1, -1));
  return {{1 - matrix.format.axis},
          matrix.shape,
          on.take(matrix.values, order),
          on.copy(on.take(line_of_each(on, matrix), order), DType::Int32),
          on.copy(offsets, DType::Int32)};
}

SparseMatrix in_blocks(const ArrayMath& on, const SparseMatrix& matrix) {
  const int64_t axis = matrix.format.axis;
  const NDArray used = distinct(on, line_of_each(on, matrix));
  const SparseMatrix lines = take(on, matrix, used, axis);
  return from_rising_keys(on, {axis, true}, matrix.shape, used, to_dense(on, axis == 0 ? lines : lines.transposed()));
}

// Returns each entry's offset in a C-order array of this shape, whose sizes are the matrix's or 1.
NDArray offsets_in(const ArrayMath& on, const Shape& shape, const SparseMatrix& matrix) {
  const Strides steps = {shape[0] > 1 ? shape[1] : 0, shape[1] > 1 ? 1 : 0};
  const int64_t axis = matrix.format.axis;
  return on.integers(
      matrix.indices.count(), {line_of_each(on, matrix), matrix.indices}, [&](const Exprs& x, const Expr&) {
        return x[0] * Expr::parameter(steps[axis]) + cast(x[1], DType::Int64) * Expr::parameter(steps[1 - axis]);
      });
}

}  // namespace

SparseMatrix converted(const ArrayMath& on, const SparseMatrix& matrix, SparseFormat format) {
  SparseMatrix result = matrix.with_home(on.device());
  if (matrix.format == format) return result;
  if (matrix.format.is_block)
    result = compress_lines(on, matrix.values, matrix.format.compressed(), matrix.shape, matrix.indices);
  if (matrix.format.axis != format.axis) result = with_other_axis(on, result);
  return format.is_block ? in_blocks(on, result) : result;
}

SparseMatrix from_dense(const ArrayMath& on, const NDArray& array, SparseFormat format) {
  check_sparse_shape(array.shape());
  const NDArray lines = with_axis_first(array, format.axis);
  return converted(on, compress_lines(on, lines, format.compressed(), array.shape(), on.sequence(lines.shape()[0])),
                   format);
}

NDArray to_dense(const ArrayMath& on, const SparseMatrix& matrix) {
  NDArray array = on.full(matrix.dtype(), matrix.shape, 0);
  write_entries(on, matrix, array);
  return array;
}

NDArray unstretched(const NDArray& array) {
  Shape shape = array.shape();
  const Strides strides = array.strides();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0 && array.count() > 0) shape[axis] = 1;
  }
  return array.view(shape, strides);
}

NDArray at_entries(const ArrayMath& on, const NDArray& array, const SparseMatrix& pattern) {
  const NDArray own = unstretched(array.broadcast_to(pattern.shape));
  if (own.count() == 1) return own.view({}, {});
  if (!pattern.format.is_block) return on.take(on.flat(own), offsets_in(on, own.shape(), pattern));
  const int64_t axis = pattern.format.axis;
  return with_axis_first(own.shape()[axis] == 1 ? own : on.take(own, pattern.indices, axis), axis);
}

NDArray whole_at_entries(const ArrayMath& on, const NDArray& array, const SparseMatrix& pattern) {
  return at_entries(on, array, pattern).broadcast_to(pattern.values.shape());
}

void write_entries(const ArrayMath& on, const SparseMatrix& matrix, const NDArray& target) {
  const int64_t axis = matrix.format.axis;
  if (matrix.format.is_block)
    return on.put(target, matrix.indices, with_axis_first(matrix.values, axis), Combine::Replace, axis);
  on.put(shaped(target, {target.count()}), offsets_in(on, matrix.shape, matrix), matrix.values, Combine::Replace);
}

}  // namespace ndg::core::helpers::sparse

#include "helpers/sparse/matmul.h"

#include "helpers/cpu/gemm/gemm.h"
#include "helpers/cpu/onednn/float32.h"
#include "helpers/cpu/sparse/sparse.h"
#include "helpers/cuda/gemm/gemm.h"
#include "helpers/cuda/sparse/sparse.h"
#include "helpers/gemm.h"
#include "helpers/sparse/conversion.h"
#include "helpers/sparse/selection.h"

namespace ndg::core::helpers::sparse {
namespace {

// The CPU's kernel has a total for each column, on each thread.
constexpr int64_t kMaxColumnsInKernel = 1 << 22;

DType working_type(DType dtype) { return is_floating(dtype) ? compute_type(dtype) : DType::Int64; }

class Operand {
 public:
  Operand(const ArrayMath& on, const SparseMatrix& matrix, DType dtype)
      : offsets_(ArrayAccess::read(matrix.offsets.value(), on.device())),
        indices_(ArrayAccess::read(matrix.indices, on.device())),
        values_(ArrayAccess::read(on.packed(matrix.values, dtype), on.device())),
        plain_{dtype,           matrix.format.axis == 1, matrix.shape[0],        matrix.shape[1],
               values_.count(), offsets_.as<int32_t>(),  indices_.as<int32_t>(), values_.data} {}

  operator const Compressed&() const { return plain_; }

 private:
  ArrayAccess offsets_;
  ArrayAccess indices_;
  ArrayAccess values_;
  Compressed plain_;
};

NDArray dense_matmul(const ArrayMath& on, const NDArray& a, const NDArray& b, DType dtype) {
  const Device device = on.device();
  NDArray result(dtype, {a.shape()[0], b.shape()[1]}, device);
  const ArrayAccess left = ArrayAccess::read(a, device);
  const ArrayAccess right = ArrayAccess::read(b, device);
  const ArrayAccess product = ArrayAccess::write(result, device);
  if (!device.is_cuda()) {
    const DType work = compute_type(dtype);
#if NDGRAPH_ONEDNN
    matmul(device, left, right, product, work, work == DType::Float32 ? onednn::gemm : cpu::gemm);
#else
    matmul(device, left, right, product, work, cpu::gemm);
#endif
  } else if (is_floating(dtype)) {
    cuda::matmul(device, left, right, product, {});
  } else {
    matmul_by_loop(device, left, right, product);
  }
  return result;
}

NDArray times(const ArrayMath& on, const NDArray& a, const NDArray& b, DType dtype) {
  return on.map(dtype, b.shape(), {a, b},
                [&](const Exprs& x, const Expr&) { return cast(x[0], dtype) * cast(x[1], dtype); });
}

// These two serve the cases that the kernels do not, by expand-sort-compress (ESC): they write out every term, and then
// add up the terms of each element.
NDArray multiply_by_terms(const ArrayMath& on, const SparseMatrix& a, const NDArray& b, DType dtype) {
  NDArray result = on.full(dtype, {a.shape[0], b.shape()[1]}, 0);
  const NDArray terms =
      times(on, shaped(a.values, {a.values.count(), 1}), on.take(b, coordinates_along(on, a, 1)), dtype);
  on.put(result, coordinates_along(on, a, 0), terms, Combine::Add);
  return result;
}

SparseMatrix multiply_by_terms(const ArrayMath& on, const SparseMatrix& a, const SparseMatrix& b, DType dtype) {
  const Ranges terms = Ranges::of(on, b.offsets.value(), a.indices);
  const NDArray keys = on.integers(
      terms.numbers.count(), {on.take(line_of_each(on, a), terms.owners), on.take(b.indices, terms.numbers)},
      [&](const Exprs& x, const Expr&) { return x[0] * Expr::parameter(b.shape[1]) + x[1]; });
  return from_keys(on, SparseFormat::csr(), {a.shape[0], b.shape[1]}, keys,
                   times(on, on.take(a.values, terms.owners), on.take(b.values, terms.numbers), dtype));
}

SparseMatrix multiply_in_kernel(const ArrayMath& on, const SparseMatrix& a, const SparseMatrix& b, DType dtype) {
  const Device device = on.device();
  const Shape shape = {a.shape[0], b.shape[1]};
  check_sparse_shape(shape);
  const NDArray offsets(DType::Int32, {shape[0] + 1}, device);
  std::optional<SparseMatrix> result;
  std::vector<ArrayAccess> accesses;
  const auto written = [&](const NDArray& array) {
    return accesses.emplace_back(ArrayAccess::write(array, device)).data;
  };
  const AllocateEntries allocate = [&](Compressed& c, int64_t entries) {
    check_entry_count(c.entries = entries);
    result = {SparseFormat::csr(), shape, NDArray(dtype, {entries}, device), NDArray(DType::Int32, {entries}, device),
              offsets};
    c.indices = reinterpret_cast<int32_t*>(written(result->indices));
    c.values = written(result->values);
  };
  Compressed c{dtype, false, shape[0], shape[1], 0, reinterpret_cast<int32_t*>(written(offsets)), nullptr, nullptr};
  const Operand left(on, a, dtype);
  const Operand right(on, b, dtype);
  device.is_cuda() ? cuda::multiply_sparse(device, left, right, c, allocate)
                   : cpu::multiply_sparse(left, right, c, allocate);
  return result.value();
}

SparseMatrix multiply_rows(const ArrayMath& on, const SparseMatrix& a, const SparseMatrix& b, DType dtype) {
  const bool has_kernel = on.device().is_cuda() ? is_floating(dtype) : b.shape[1] <= kMaxColumnsInKernel;
  if (!has_kernel || a.values.count() == 0 || b.values.count() == 0) return multiply_by_terms(on, a, b, dtype);
  const int64_t half = a.shape[0] / 2;
  try {
    return multiply_in_kernel(on, a, b, dtype);
  } catch (const Error& error) {
    // cuSPARSE holds every term at once, so fewer rows need less room.
    if (error.status() != Status::OutOfMemory || !on.device().is_cuda() || half == 0) throw;
  }
  const auto rows = [&](int64_t count, int64_t first) {
    return multiply_rows(on, take(on, a, on.sequence(count, first), 0), b, dtype);
  };
  return concatenate(on, {rows(half, 0), rows(a.shape[0] - half, half)}, 0, dtype);
}

}  // namespace

NDArray multiply(const ArrayMath& on, const SparseMatrix& a, const NDArray& b) {
  const DType dtype = promote(a.dtype(), b.dtype());
  const DType work = working_type(dtype);
  const Device device = on.device();
  const Shape shape = {a.shape[0], b.shape()[1]};
  if (a.values.count() == 0 || b.count() == 0) return on.full(dtype, shape, 0);
  if (a.format.is_block) {
    return a.format.axis == 0 ? to_dense(on, multiply_into_blocks(on, a, b))
                              : dense_matmul(on, a.values.permute({1, 0}), on.take(b, a.indices), dtype);
  }
  if (device.is_cuda() && !is_floating(work)) return on.packed(multiply_by_terms(on, a, b, work), dtype);
  const Operand left(on, a, work);
  const ArrayAccess right = ArrayAccess::read(on.packed(b, work), device);
  const NDArray result(work, shape, device);
  const ArrayAccess c = ArrayAccess::write(result, device);
  device.is_cuda() ? cuda::multiply_sparse(device, left, right, c) : cpu::multiply_sparse(left, right, c);
  return on.packed(result, dtype);
}

SparseMatrix multiply_into_blocks(const ArrayMath& on, const SparseMatrix& a, const NDArray& b) {
  constexpr SparseFormat kRows = {0, true};
  const Shape shape = {a.shape[0], b.shape()[1]};
  check_sparse_shape(shape);
  if (a.format == kRows)
    return {kRows,
            shape,
            dense_matmul(on, a.values, b, promote(a.dtype(), b.dtype())),
            a.indices.with_home(on.device()),
            {}};
  SparseMatrix used = compressed(on, a);
  const NDArray each_row = coordinates_along(on, used, 0);
  const NDArray rows = distinct(on, each_row);
  if (used.format.axis == 0) {
    used = take(on, used, rows, 0);
  } else if (rows.count() > 0) {
    used.indices = on.copy(on.count_up_to(part_of(rows, 1, rows.count() - 1), each_row), DType::Int32);
  }
  used.shape[0] = rows.count();
  return from_rising_keys(on, kRows, shape, rows, multiply(on, used, b));
}

SparseMatrix multiply(const ArrayMath& on, const SparseMatrix& a, const SparseMatrix& b) {
  if (a.format.axis == 1 && b.format.axis == 1) return multiply(on, b.transposed(), a.transposed()).transposed();
  const DType dtype = promote(a.dtype(), b.dtype());
  const SparseMatrix c = multiply_rows(on, converted(on, a, SparseFormat::csr()), converted(on, b, SparseFormat::csr()),
                                       working_type(dtype));
  return c.with_values(on.packed(c.values, dtype));
}

}  // namespace ndg::core::helpers::sparse

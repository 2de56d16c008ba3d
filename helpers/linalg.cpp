#include "helpers/linalg.h"

#include <algorithm>
#include <cmath>

#include "helpers/cpu/linalg/batch.h"
#include "helpers/cuda/linalg/linalg.h"
#include "libnd4j/error.h"
#include "loops/loops.h"

namespace ndg::core::helpers {
namespace {

using namespace lapack;

constexpr Device kHost = Device::cpu();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// LAPACK prints a complaint about such a matrix, or never ends.
template <typename T>
bool is_finite(const Batch& matrices, int64_t index) {
  return std::all_of(matrices.at<T>(index), matrices.at<T>(index + 1), [](T x) { return std::isfinite(x); });
}

template <typename T>
void spoil(const Batch& matrices, int64_t index) {
  std::fill(matrices.at<T>(index), matrices.at<T>(index + 1), static_cast<T>(kNan));
}

void expect_success(int status, int64_t index) {
  if (status < 0) throw std::bad_alloc();
  require(status == 0, "the iteration for matrix {} did not converge", index);
}

// In place, by Bjorck and Hammarling's recurrence. It returns false if there is no root.
bool find_triangular_root(std::vector<Complex>& matrix, int64_t size, double negligible) {
  const auto at = [&](int64_t row, int64_t column) -> Complex& { return matrix[column * size + row]; };
  for (int64_t column = 0; column < size; ++column) {
    at(column, column) = std::abs(at(column, column)) > negligible ? std::sqrt(at(column, column)) : 0;
    for (int64_t row = column - 1; row >= 0; --row) {
      const Complex divisor = at(row, row) + at(column, column);
      if (divisor == 0.0 && std::abs(at(row, column)) > negligible) return false;
      at(row, column) = divisor == 0.0 ? 0 : at(row, column) / divisor;
      for (int64_t above = 0; above < row; ++above) at(above, column) -= at(above, row) * at(row, column);
    }
  }
  return true;
}

// With Schur's form Z T Z*, it is Z sqrt(T) Z*.
void replace_by_root(double* matrix, int size, double precision, int64_t index) {
  const int64_t count = int64_t{size} * size;
  std::vector<Complex> triangle(matrix, matrix + count);
  std::vector<Complex> basis(count);
  std::vector<Complex> column(size);
  int selected = 0;
  expect_success(module().complex_gees(ColumnMajor, 'V', 'N', nullptr, size, triangle.data(), size, &selected,
                                       column.data(), basis.data(), size),
                 index);
  const auto magnitude = [](const Complex& x) { return std::abs(x); };
  const double negligible = precision * std::abs(std::ranges::max(triangle, {}, magnitude));
  const bool is_real = std::ranges::none_of(
      column, [&](const Complex& value) { return value.real() < -negligible && std::abs(value.imag()) <= negligible; });
  require(is_real && find_triangular_root(triangle, size, negligible), "matrix {} has no real principal root", index);
  std::fill_n(matrix, count, 0);
  for (int64_t k = 0; k < size; ++k) {
    std::ranges::fill(column, 0);
    for (int64_t inner = 0; inner <= k; ++inner) {
      for (int64_t row = 0; row < size; ++row) column[row] += basis[inner * size + row] * triangle[k * size + inner];
    }
    for (int64_t i = 0; i < count; ++i) matrix[i] += (column[i % size] * std::conj(basis[k * size + i / size])).real();
  }
}

}  // namespace

void factor_lu(Device device, const View& a, const View& factors, const View& rows) {
  if (device.is_cuda()) return cuda::factor_lu(device, a, factors, rows);
  const Batch work(compute_type(a.dtype), a);
  const Scratch order(kHost, DType::Int32, rows.shape);
  const int size = work.rows();
  work.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    std::vector<int> pivots(size);
    routines.getrf(ColumnMajor, size, size, work.at<T>(index), size, pivots.data());
    follow_pivots(pivots, order.as<int32_t>() + index * size);
  });
  copy(kHost, work, factors);
  copy(kHost, order, rows);
}

void factor_cholesky(Device device, const View& a, const View& lower) {
  if (device.is_cuda()) return cuda::factor_cholesky(device, a, lower);
  const Batch work(compute_type(a.dtype), a.shape);
  copy_symmetric_part(kHost, a, work);
  work.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    require(routines.potrf(ColumnMajor, 'L', work.rows(), work.at<T>(index), work.step()) == 0,
            "matrix {} is not positive definite", index);
  });
  copy_upper_triangle(kHost, transposed(work), transposed(lower));
}

void solve(Device device, const View& a, const View& b, bool transposes, const View& x) {
  if (device.is_cuda()) return cuda::solve(device, a, b, transposes, x);
  // A matrix in C order is already its own transpose in LAPACK's.
  const Batch factors(compute_type(x.dtype), transposed(a));
  const Batch sides(factors.dtype, b);
  const int size = factors.rows();
  factors.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    std::vector<int> pivots(size);
    require(routines.getrf(ColumnMajor, size, size, factors.at<T>(index), size, pivots.data()) == 0,
            "matrix {} is singular", index);
    routines.getrs(ColumnMajor, transposes ? 'N' : 'T', size, sides.columns(), factors.at<T>(index), size,
                   pivots.data(), sides.at<T>(index), size);
  });
  copy(kHost, sides, x);
}

void solve_triangular(Device device, const View& a, const View& b, bool is_lower, bool transposes, const View& x) {
  if (device.is_cuda()) return cuda::solve_triangular(device, a, b, is_lower, transposes, x);
  const Batch triangles(compute_type(x.dtype), a);
  const Batch sides(triangles.dtype, b);
  const int size = triangles.rows();
  triangles.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    const T* triangle = triangles.at<T>(index);
    for (int64_t i = 0; i < size; ++i) require(triangle[i * size + i] != 0, "matrix {} is singular", index);
    routines.trsm(ColumnMajor, Left, is_lower ? Lower : Upper, transposes ? Transposed : Plain, NonUnit, size,
                  sides.columns(), 1, triangle, size, sides.at<T>(index), size);
  });
  copy(kHost, sides, x);
}

void factor_qr(Device device, const View& a, const View& q, const View& r) {
  if (device.is_cuda()) return cuda::factor_qr(device, a, q, r);
  const Batch work(compute_type(a.dtype), a);
  const Batch basis(work.dtype, q.shape);
  const int rows = work.rows();
  const int reflectors = std::min(rows, work.columns());
  fill_identity(kHost, basis);
  work.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    std::vector<T> scales(reflectors);
    if (is_finite<T>(work, index))
      expect_success(routines.geqrf(ColumnMajor, rows, work.columns(), work.at<T>(index), rows, scales.data()), index);
    if (!is_finite<T>(work, index)) return spoil<T>(work, index), spoil<T>(basis, index);
    std::copy_n(work.at<T>(index), int64_t{rows} * reflectors, basis.at<T>(index));
    expect_success(
        routines.orgqr(ColumnMajor, rows, basis.columns(), reflectors, basis.at<T>(index), rows, scales.data()), index);
  });
  copy(kHost, basis, q);
  copy_upper_triangle(kHost, work.slice(a.rank() - 2, 0, basis.columns()), r);
}

void factor_svd(Device device, const View& a, const View& values, std::span<const View> vectors) {
  if (device.is_cuda()) return cuda::factor_svd(device, a, values, vectors);
  const Batch work(compute_type(a.dtype), a);
  const Batch singular(work.dtype, as_columns(values).shape);
  const Batch u(work.dtype, vectors.empty() ? Shape{0, 0} : vectors[0].shape);
  const Batch vt(work.dtype, vectors.empty() ? Shape{0, 0} : transposed(vectors[1]).shape);
  const bool is_full = u.columns() == work.rows() && vt.rows() == work.columns();
  const char job = vectors.empty() ? 'N' : is_full ? 'A' : 'S';
  if (work.count() == 0) fill_identity(kHost, u), fill_identity(kHost, vt);
  work.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    if (!is_finite<T>(work, index)) return spoil<T>(singular, index), spoil<T>(u, index), spoil<T>(vt, index);
    expect_success(routines.gesdd(ColumnMajor, job, work.rows(), work.columns(), work.at<T>(index), work.step(),
                                  singular.at<T>(index), u.at<T>(index), u.step(), vt.at<T>(index), vt.step()),
                   index);
  });
  copy(kHost, singular.select(values.rank(), 0), values);
  if (!vectors.empty()) copy_singular_vectors(kHost, u, transposed(vt), vectors);
}

void factor_symmetric(Device device, const View& a, const View& values, std::span<const View> vectors) {
  if (device.is_cuda()) return cuda::factor_symmetric(device, a, values, vectors);
  const Batch work(compute_type(a.dtype), a.shape);
  const Batch found(work.dtype, as_columns(values).shape);
  copy_symmetric_part(kHost, a, work);
  work.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    if (!is_finite<T>(work, index)) return spoil<T>(found, index), spoil<T>(work, index);
    expect_success(routines.syevd(ColumnMajor, vectors.empty() ? 'N' : 'V', 'L', work.rows(), work.at<T>(index),
                                  work.step(), found.at<T>(index)),
                   index);
  });
  copy(kHost, found.select(values.rank(), 0), values);
  if (!vectors.empty()) copy_eigenvectors(kHost, work, vectors.front());
}

void find_eigenvectors(const View& a, const View& values, const View& vectors) {
  const Batch work(compute_type(a.dtype), a);
  const Batch parts(work.dtype, values.shape);
  const Batch real(work.dtype, a.shape);
  const Batch imaginary(work.dtype, a.shape);
  const int size = work.rows();
  fill(kHost, imaginary, 0);
  work.apply([&]<typename T>(const Routines<T>& routines, int64_t index) {
    if (!is_finite<T>(work, index)) return spoil<T>(parts, index), spoil<T>(real, index);
    T* const imaginary_values = parts.at<T>(index) + size;
    expect_success(routines.geev(ColumnMajor, 'N', 'V', size, work.at<T>(index), size, parts.at<T>(index),
                                 imaginary_values, nullptr, 1, real.at<T>(index), size),
                   index);
    // The two columns of a conjugate pair hold the real and the imaginary part of its first vector.
    for (int64_t column = 0; column + 1 < size; ++column) {
      if (imaginary_values[column] <= 0) continue;
      T* const own = real.at<T>(index) + column * size;
      T* const other = imaginary.at<T>(index) + column * size;
      std::copy_n(own + size, size, other);
      std::transform(other, other + size, other + size, std::negate());
      std::copy_n(own, size, own + size);
    }
  });
  copy(kHost, parts, values);
  copy(kHost, real, vectors.select(a.rank(), 0));
  copy(kHost, imaginary, vectors.select(a.rank(), 1));
}

void find_square_root(const View& a, const View& root) {
  const Batch work(DType::Float64, a);
  const double precision = a.dtype == DType::Float64 ? 1e-14 : 1e-7;
  work.for_each([&](int64_t index) {
    if (!is_finite<double>(work, index)) return spoil<double>(work, index);
    replace_by_root(work.at<double>(index), work.rows(), precision, index);
  });
  copy(kHost, work, root);
}

}  // namespace ndg::core::helpers

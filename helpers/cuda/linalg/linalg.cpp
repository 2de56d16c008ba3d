// cuSOLVER and cuBLAS do the work: LU with partial pivoting, Cholesky, Householder QR, the SVD by Jacobi's method,
// and symmetric eigenproblems by divide and conquer, or by Jacobi's method for a batch of small ones.
#include "helpers/cuda/linalg/linalg.h"

#include <limits>

#include "helpers/matrix_stacks.h"
#include "libnd4j/error.h"
#include "libnd4j/memory/transfers.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Shape with_matrices(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

int64_t count_of(const View& matrices) {
  constexpr int64_t kMaxMatrices = std::numeric_limits<int>::max();
  const int64_t count = element_count(with_matrices(matrices.shape, 1, 1));
  require(count <= kMaxMatrices, "expected at most {} matrices, got {}", kMaxMatrices, count);
  return count;
}

// A Stack describes the same matrices to the solver, with the array of pointers that its batched routines take.
class Stack : public MatrixStack {
 public:
  Stack(Device device, const ColumnMajorStack& matrices)
      : MatrixStack{matrices.dtype,  static_cast<int>(count_of(matrices)),
                    matrices.rows(), matrices.columns(),
                    matrices.data,   nullptr} {
    if (count == 1) return;
    addresses = list_.emplace(device, DType::Int64, Shape{count}).data;
    evaluate(device, *list_, {}, [&](Formula& formula, const Exprs&) {
      return formula.position() * Expr::parameter(size_of(dtype) * rows * columns) +
             Expr::parameter(reinterpret_cast<intptr_t>(data));
    });
  }

 private:
  std::optional<Scratch> list_;
};

// Calls work(solver, workspace).
template <typename Work>
void with_solver(Device device, const Work& work) {
  solver_module().use(device, [&](Solver& solver) { work(solver, Workspace(device).allocator()); });
}

class Integers : public Scratch {
 public:
  Integers(Device device, const Shape& sizes) : Scratch(device, DType::Int32, sizes), device_(device) {}

  std::vector<int> read() const {
    std::vector<int> numbers(count());
    download(device_, numbers.data(), data, numbers.size() * sizeof(int));
    return numbers;
  }

  std::optional<int64_t> first_not_zero() const {
    const std::vector<int> numbers = read();
    const auto found = std::ranges::find_if(numbers, [](int number) { return number != 0; });
    return found != numbers.end() ? std::optional(found - numbers.begin()) : std::nullopt;
  }

  void expect_zeros(std::string_view otherwise) const {
    const std::optional<int64_t> index = first_not_zero();
    require(!index, "matrix {} {}", index.value_or(0), otherwise);
  }

 private:
  Device device_;
};

// Sets each matrix's one element of `output` to the max of write(formula, element).
template <typename Write>
void find_max(Device device, const View& matrices, const View& output, const Write& write) {
  Formula formula;
  formula.reduce_over(AxisSet().set(matrices.rank() - 1).set(matrices.rank() - 2));
  const Expr maximum = row_max(cast(write(formula, formula.input(0, matrices.dtype)), output.dtype));
  run_program(formula.finish({maximum}),
              {.device = device, .shape = matrices.shape, .inputs = {&matrices, 1}, .outputs = {&output, 1}});
}

// cuSOLVER's iterations need finite numbers whose squares are finite too. So each matrix is divided by its max
// magnitude, and a matrix that is not finite is replaced by zeros.
class Normalized : public ColumnMajorStack {
 public:
  Normalized(Device device, DType element_type, const View& source)
      : ColumnMajorStack(device, element_type, source.shape),
        device_(device),
        scales_(device, element_type, with_matrices(shape, 1, 1)) {
    find_max(device, source, scales_, [](Formula&, const Expr& x) { return abs(x); });
    evaluate(device, *this, {source, scales_},
             [](Formula&, const Exprs& x) { return core::select((x[1] > 0) & (x[1] < kInfinity), x[0] / x[1], 0); });
  }

  // Turns a factor of the normalised matrices into that of the originals, and multiplies by the scale if `scales`. A
  // matrix that was not finite gets NaN.
  void restore(const View& from, const View& to, bool scales) const {
    evaluate(device_, to, {from, scales_}, [&](Formula&, const Exprs& x) {
      return core::select(x[1] < kInfinity, scales ? x[0] * x[1] : x[0], kNan);
    });
  }

 private:
  Device device_;
  Scratch scales_;
};

// Returns the first matrix for which the iteration does not converge, if there is one.
std::optional<int64_t> try_svd(Device device, DType dtype, double tolerance, const View& a, const View& values,
                               std::span<const View> vectors) {
  const Normalized work(device, dtype, a);
  const int64_t pairs = values.shape.back();
  const auto shape_for = [&](size_t side, int64_t rows) {
    const bool is_small = std::max(work.rows(), work.columns()) <= Solver::kMaxBatchedSvd;
    return with_matrices(a.shape, rows, is_small ? rows : vectors.empty() ? pairs : vectors[side].shape.back());
  };
  const ColumnMajorStack u(device, dtype, shape_for(0, work.rows()));
  const ColumnMajorStack v(device, dtype, shape_for(1, work.columns()));
  const Scratch singular(device, dtype, values.shape);
  const Integers statuses(device, {count_of(a)});
  const auto plain = [&](const ColumnMajorStack& each) {
    return MatrixStack{dtype, static_cast<int>(statuses.count()), each.rows(), each.columns(), each.data, nullptr};
  };
  with_solver(device, [&](Solver& solver, const Allocator& workspace) {
    solver.factor_svd(plain(work), singular.data, plain(u), plain(v), !vectors.empty(), tolerance, statuses.as<int>(),
                      workspace);
  });
  work.restore(as_columns(singular), as_columns(values), true);
  if (!vectors.empty()) {
    const ColumnMajorStack right(device, dtype, v.shape);
    const ColumnMajorStack left(device, dtype, u.shape);
    work.restore(v, right, false);
    work.restore(u, left, false);
    copy_singular_vectors(device, left, right, vectors);
  }
  return statuses.first_not_zero();
}

}  // namespace

const LibraryModule<Solver>& solver_module() {
  static const auto& loaded = LibraryModule<Solver>::load("cuSOLVER", "ndgraph_cuda_solver", "ndg_solver_module");
  return loaded;
}

void factor_lu(Device device, const View& a, const View& factors, const View& rows) {
  if (a.count() == 0) return;
  const ColumnMajorStack work(device, compute_type(a.dtype), a);
  const Integers pivots(device, rows.shape);
  const Integers statuses(device, {count_of(a)});
  with_solver(device, [&](Solver& solver, const Allocator& workspace) {
    solver.factor_lu(Stack(device, work), pivots.as<int>(), statuses.as<int>(), workspace);
  });
  copy(device, work, factors);
  const std::vector<int> swaps = pivots.read();
  std::vector<int32_t> order(swaps.size());
  for (size_t first = 0; first < swaps.size(); first += work.rows())
    follow_pivots(std::span(swaps).subspan(first, work.rows()), &order[first]);
  upload(device, pivots.data, order.data(), order.size() * sizeof(int32_t));
  copy(device, pivots, rows);
}

void factor_cholesky(Device device, const View& a, const View& lower) {
  if (a.count() == 0) return;
  const ColumnMajorStack work(device, compute_type(a.dtype), a.shape);
  copy_symmetric_part(device, a, work);
  const Integers statuses(device, {count_of(a)});
  with_solver(device, [&](Solver& solver, const Allocator& workspace) {
    solver.factor_cholesky(Stack(device, work), statuses.as<int>(), workspace);
  });
  copy_upper_triangle(device, transposed(work), transposed(lower));
  statuses.expect_zeros("is not positive definite");
}

void solve(Device device, const View& a, const View& b, bool transposes, const View& x) {
  if (a.count() == 0) return;
  // A matrix in C order is already its own transpose in column-major order.
  const ColumnMajorStack factors(device, compute_type(x.dtype), transposed(a));
  const ColumnMajorStack sides(device, factors.dtype, b);
  const Integers pivots(device, {count_of(a), factors.rows()});
  const Integers statuses(device, {count_of(a)});
  const Stack stack(device, factors);
  with_solver(device, [&](Solver& solver, const Allocator& workspace) {
    solver.factor_lu(stack, pivots.as<int>(), statuses.as<int>(), workspace);
    if (b.count() > 0) solver.solve_factored(stack, pivots.as<int>(), !transposes, Stack(device, sides), workspace);
  });
  copy(device, sides, x);
  statuses.expect_zeros("is singular");
}

void solve_triangular(Device device, const View& a, const View& b, bool is_lower, bool transposes, const View& x) {
  if (a.count() == 0) return;
  const ColumnMajorStack triangles(device, compute_type(x.dtype), a);
  const ColumnMajorStack sides(device, triangles.dtype, b);
  const Integers statuses(device, with_matrices(a.shape, 1, 1));
  find_max(device, triangles, statuses,
           [&](Formula& formula, const Expr& element) { return (height(formula, a) == 0) & (element == 0); });
  with_solver(device, [&](Solver& solver, const Allocator&) {
    if (b.count() > 0) solver.solve_triangular(Stack(device, triangles), is_lower, transposes, Stack(device, sides));
  });
  copy(device, sides, x);
  statuses.expect_zeros("is singular");
}

void factor_qr(Device device, const View& a, const View& q, const View& r) {
  if (a.count() == 0) return fill_identity(device, q);
  const Normalized work(device, compute_type(a.dtype), a);
  const ColumnMajorStack basis(device, work.dtype, q.shape);
  fill_identity(device, basis);
  with_solver(device, [&](Solver& solver, const Allocator& workspace) {
    solver.factor_qr(Stack(device, work), Stack(device, basis), workspace);
  });
  work.restore(basis, q, false);
  const Scratch upper(device, work.dtype, r.shape);
  work.restore(work.slice(a.rank() - 2, 0, basis.columns()), upper, true);
  copy_upper_triangle(device, upper, r);
}

void factor_svd(Device device, const View& a, const View& values, std::span<const View> vectors) {
  constexpr double kLooserTolerance = 1e-12;
  if (a.count() == 0) {
    for (const View& each : vectors) fill_identity(device, each);
    return;
  }
  // For an ill-conditioned matrix, Jacobi's method may never reach its dtype's own precision.
  if (!try_svd(device, compute_type(a.dtype), 0, a, values, vectors)) return;
  const std::optional<int64_t> index = try_svd(device, DType::Float64, kLooserTolerance, a, values, vectors);
  require(!index, "the iteration for matrix {} did not converge", index.value_or(0));
}

void factor_symmetric(Device device, const View& a, const View& values, std::span<const View> vectors) {
  if (a.count() == 0) return;
  const ColumnMajorStack symmetric(device, compute_type(a.dtype), a.shape);
  copy_symmetric_part(device, a, symmetric);
  const Normalized work(device, symmetric.dtype, symmetric);
  const Scratch found(device, work.dtype, values.shape);
  const Integers statuses(device, {count_of(a)});
  with_solver(device, [&](Solver& solver, const Allocator& workspace) {
    solver.factor_symmetric(Stack(device, work), found.data, !vectors.empty(), statuses.as<int>(), workspace);
  });
  work.restore(as_columns(found), as_columns(values), true);
  if (!vectors.empty()) {
    work.restore(work, symmetric, false);
    copy_eigenvectors(device, symmetric, vectors.front());
  }
  statuses.expect_zeros("has eigenvalues for which the iteration did not converge");
}

}  // namespace ndg::core::helpers::cuda

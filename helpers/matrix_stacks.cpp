#include "helpers/matrix_stacks.h"

#include <numeric>

#include "libnd4j/error.h"
#include "loops/loops.h"

namespace ndg::core::helpers {
namespace {

// The libraries count their workspace, which may be several times the matrix, in 32 bits.
constexpr int64_t kMaxElements = 1 << 28;

Shape checked(Shape shape) {
  const int64_t rows = shape[shape.size() - 2];
  require(element_count({std::max<int64_t>(rows, 1), std::max<int64_t>(shape.back(), 1)}) <= kMaxElements,
          "expected matrices of at most {} elements, got the shape {}", kMaxElements, shape);
  return shape;
}

}  // namespace

ColumnMajorStack::ColumnMajorStack(Device device, DType element_type, const Shape& sizes)
    : Scratch(device, element_type, checked(sizes), last_two_swapped(std::ssize(sizes))) {}

ColumnMajorStack::ColumnMajorStack(Device device, DType element_type, const View& source)
    : ColumnMajorStack(device, element_type, source.shape) {
  copy(device, source, *this);
}

View transposed(const View& matrices) { return matrices.permute(last_two_swapped(matrices.rank())); }

View as_columns(View vectors) {
  vectors.shape.push_back(1);
  vectors.strides.push_back(0);
  return vectors;
}

Expr height(Formula& formula, const View& matrices) {
  return formula.position(AxisSet().set(matrices.rank() - 1)) - formula.position(AxisSet().set(matrices.rank() - 2));
}

void fill_identity(Device device, const View& matrices) {
  evaluate(device, matrices, {}, [&](Formula& formula, const Exprs&) { return height(formula, matrices) == 0; });
}

void copy_upper_triangle(Device device, const View& from, const View& to) {
  evaluate(device, to, {from},
           [&](Formula& formula, const Exprs& x) { return select(height(formula, to) < 0, 0, x[0]); });
}

void copy_symmetric_part(Device device, const View& from, const View& to) {
  evaluate(device, to, {from, transposed(from)}, [](Formula&, const Exprs& x) { return 0.5 * x[0] + 0.5 * x[1]; });
}

void follow_pivots(std::span<const int> pivots, int32_t* rows) {
  const auto size = static_cast<int>(pivots.size());
  std::iota(rows, rows + size, 0);
  for (int row = 0; row < size; ++row) std::swap(rows[row], rows[std::clamp(pivots[row], 1, size) - 1]);
}

namespace {

// Returns, for each column, the sign of its element of the max magnitude.
Scratch signs_of_columns(Device device, const View& vectors) {
  const int last = vectors.rank() - 1;
  Shape shape = vectors.shape;
  shape[last - 1] = 1;
  Scratch signs(device, vectors.dtype, shape);
  Formula formula;
  const AxisSet column = AxisSet().set(last - 1);
  formula.reduce_over(column);
  const Expr element = formula.input(0, vectors.dtype);
  // Symmetry often gives a vector several elements of one magnitude, and rounding must not choose among them.
  constexpr double kTie = 1 - 1e-4;
  const Expr is_largest = abs(element) >= row_max(abs(element)) * kTie;
  const Expr index_and_sign = formula.position(column) * 2 + cast(element < 0, DType::Int64);
  const Expr first = row_min(select(is_largest, index_and_sign, Expr::parameter(2 * vectors.shape[last - 1])));
  run_program(formula.finish({cast(1 - 2 * (first % 2), vectors.dtype)}),
              {.device = device,
               .shape = vectors.shape,
               .inputs = {&vectors, 1},
               .outputs = {static_cast<const View*>(&signs), 1}});
  return signs;
}

}  // namespace

void copy_eigenvectors(Device device, const View& from, const View& to) {
  evaluate(device, to, {from, signs_of_columns(device, from)}, [](Formula&, const Exprs& x) { return x[0] * x[1]; });
}

void copy_singular_vectors(Device device, const View& u, const View& v, std::span<const View> to) {
  const int last = v.rank() - 1;
  const int64_t pairs = std::min(u.shape[last - 1], v.shape[last - 1]);
  const Scratch signs = signs_of_columns(device, v.slice(last, 0, pairs));
  for (const auto& [from, target] : {std::pair(u, to[0]), std::pair(v, to[1])}) {
    evaluate(device, target.slice(last, 0, pairs), {from.slice(last, 0, pairs), signs},
             [](Formula&, const Exprs& x) { return x[0] * x[1]; });
    const int64_t rest = target.shape[last] - pairs;
    copy(device, from.slice(last, pairs, rest), target.slice(last, pairs, rest));
  }
}

}  // namespace ndg::core::helpers

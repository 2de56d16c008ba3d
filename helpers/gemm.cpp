#include "helpers/gemm.h"

#include <utility>

#include "loops/loops.h"

namespace ndg::core::helpers {
namespace {

Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape[shape.size() - 1] = columns;
  return shape;
}

// Returns nothing if no single batch stride and leading stride describe the view.
std::optional<Matrices> as_matrices(const View& view, int64_t batch) {
  const int64_t rows = view.shape[view.rank() - 2];
  const int64_t columns = view.shape.back();
  const int64_t row_stride = view.strides[view.rank() - 2];
  const int64_t column_stride = view.strides.back();
  const std::optional<Strides> flat = reshaped_strides({view.shape.begin(), view.shape.end() - 2},
                                                       {view.strides.begin(), view.strides.end() - 2}, {batch});
  if (!flat || flat->front() < 0) return std::nullopt;
  const int64_t batch_stride = batch > 1 ? flat->front() : 0;

  const auto stored = [&](bool by_columns, int64_t lines, int64_t length, int64_t line_stride, int64_t step) {
    const int64_t leading = lines > 1 ? line_stride : length;
    const bool fits =
        (step == 1 || length == 1) && leading >= length && (batch_stride == 0 || batch_stride >= lines * leading);
    return fits ? std::optional(Matrices{view.data, by_columns, leading, batch_stride}) : std::nullopt;
  };
  const std::optional<Matrices> by_rows = stored(false, rows, columns, row_stride, column_stride);
  return by_rows ? by_rows : stored(true, columns, rows, column_stride, row_stride);
}

// Holds an operand as a GEMM takes it. The operand is copied only if it must be, and then before it is broadcast if
// that works.
class Factor {
 public:
  Factor(Device device, const View& view, DType dtype, const Shape& result, int64_t batch) {
    const Shape shape = with_matrix(result, view.shape[view.rank() - 2], view.shape.back());
    if (view.dtype == dtype) matrices_ = as_matrices(view.broadcast_to(shape), batch);
    if (!matrices_) matrices_ = as_matrices(copy_.emplace(device, view, dtype).broadcast_to(shape), batch);
    if (!matrices_) matrices_ = as_matrices(copy_.emplace(device, view.broadcast_to(shape), dtype), batch);
  }

  const Matrices& matrices() const { return matrices_.value(); }

 private:
  std::optional<DenseInput> copy_;
  std::optional<Matrices> matrices_;
};

// A batch whose matrices share B and follow each other in A is one taller GEMM.
Gemm with_rows_stacked(Gemm problem) {
  const bool stacks_rows = !problem.a.by_columns && problem.a.batch_stride == problem.rows * problem.a.leading_stride;
  if (problem.b.batch_stride == 0 && stacks_rows) {
    problem.rows *= std::exchange(problem.batch, 1);
    problem.a.batch_stride = 0;
  }
  return problem;
}

}  // namespace

void matmul(Device device, const View& a, const View& b, const View& result, DType dtype,
            const std::function<void(const Gemm&)>& gemm) {
  if (result.count() == 0) return;
  if (a.shape.back() == 0) return fill(device, result, 0);
  const int64_t rows = result.shape[result.rank() - 2];
  const int64_t columns = result.shape.back();
  const int64_t batch = result.count() / rows / columns;
  const Factor left(device, a, dtype, result.shape, batch);
  const Factor right(device, b, dtype, result.shape, batch);
  write_dense(device, result, dtype, all_axes(result.rank()), [&](const View& dense) {
    gemm(with_rows_stacked(
        {dtype, batch, rows, columns, a.shape.back(), left.matrices(), right.matrices(), dense.data}));
  });
}

void matmul_by_loop(Device device, const View& a, const View& b, const View& result) {
  if (result.count() == 0) return;
  if (a.shape.back() == 0) return fill(device, result, 0);
  const auto with_axis = [](View view, int from_end) {
    view.shape.insert(view.shape.end() - from_end, 1);
    view.strides.insert(view.strides.end() - from_end, 0);
    return view;
  };
  const std::array inputs = {with_axis(a, 0), with_axis(b, 2)};
  const View output = with_axis(result, 1);
  Shape shape = output.shape;
  shape[shape.size() - 2] = a.shape.back();
  element_count(shape);

  Formula formula;
  formula.reduce_over(AxisSet().set(shape.size() - 2));
  const Expr total =
      row_sum(cast(formula.input(0, a.dtype), result.dtype) * cast(formula.input(1, b.dtype), result.dtype));
  run_program(formula.finish({total}), {.device = device, .shape = shape, .inputs = inputs, .outputs = {&output, 1}});
}

}  // namespace ndg::core::helpers

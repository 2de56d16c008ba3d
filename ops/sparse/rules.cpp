#include "ops/sparse/rules.h"

#include "helpers/sparse/matmul.h"
#include "helpers/sparse/selection.h"
#include "ops/sparse/support.h"

namespace ndg::core::sparse_rules {
namespace {

Shape result_shape(const SparseCall& at) { return to_shape(result_type(at).shape); }
int64_t axis_of(const SparseCall& at) { return checked_axis(at.call.integer("axis"), 2); }

// Multiplies the sparse matrix by each matrix of a batch, in one call.
NDArray multiply_batch(const ArrayMath& on, const SparseMatrix& a, const NDArray& b) {
  if (b.rank() == 2) return sparse::multiply(on, a, b);
  Axes depth_first = all_axes(b.rank());
  std::swap(depth_first.front(), depth_first[b.rank() - 2]);
  const NDArray columns = on.packed(b.permute(depth_first), b.dtype());
  Shape shape = columns.shape();
  const int64_t width = element_count({shape.begin() + 1, shape.end()});
  const NDArray product = sparse::multiply(on, a, sparse::shaped(columns, {shape[0], width}));
  shape[0] = a.shape[0];
  return sparse::shaped(product, shape).permute(depth_first);
}

NDArray transposed(const NDArray& matrices) { return matrices.permute(last_two_swapped(matrices.rank())); }

}  // namespace

Values unchanged(const SparseCall& at) {
  if (result_shape(at) != at[0].shape()) refuse_sparse(at, "it cannot be stretched");
  return {at[0].sparse().with_home(at.device)};
}

Values reshape(const SparseCall& at) {
  const ArrayMath on(at.device);
  const SparseMatrix x = at[0].sparse().with_home(at.device);
  const Shape shape = result_shape(at);
  if (shape == x.shape) return {x};
  if (shape.size() != 2) {
    if (std::ranges::min(x.shape) > 1) refuse_sparse(at, "only one row or column can take a rank other than 2");
    return {sparse::shaped(sparse::to_dense(on, x), shape)};
  }
  return {sparse::moved(on, x, shape, [&](const Expr& row, const Expr& column) {
    const Expr position = row * Expr::parameter(x.shape[1]) + column;
    return std::pair(position / Expr::parameter(shape[1]), position % Expr::parameter(shape[1]));
  })};
}

Values permute(const SparseCall& at) {
  result_type(at);
  const SparseMatrix x = at[0].sparse().with_home(at.device);
  return {at.call.has("axes") && checked_axis(at.call.integers("axes")[0], 2) == 0 ? x : x.transposed()};
}

Values narrow(const SparseCall& at) {
  const ArrayMath on(at.device);
  const int64_t step = at.call.integer("step");
  if (result_shape(at) == at[0].shape() && step == 1) return unchanged(at);
  const NDArray chosen = on.sequence(at.call.integer("count"), at.call.integer("start"), step);
  return {sparse::take(on, at[0].sparse(), chosen, axis_of(at))};
}

Values take(const SparseCall& at) {
  const ArrayMath on(at.device);
  const Shape shape = result_shape(at);
  if (at[1].is_sparse() || shape.size() > 2) refuse_sparse(at, "it takes one index, or a vector of them");
  return {run_named(at, "reshape", {sparse::take(on, at[0].sparse(), on.flat(at[1].dense()), axis_of(at))},
                    {{"shape", shape}})};
}

// A dense part is made sparse, since the result may be far larger than that part.
Values concat(const SparseCall& at) {
  const ArrayMath on(at.device);
  const Type type = result_type(at);
  const SparseFormat format = std::ranges::find_if(at.inputs, &Value::is_sparse)->sparse().format;
  if (type.rank() != 2) refuse_sparse(at, "the others are not matrices");
  const int64_t axis = axis_of(at);
  std::vector<SparseMatrix> parts;
  for (const Value& part : at.inputs) {
    if (part.shape().size() == 2 && part.shape()[1 - axis] == type.size(1 - axis))
      parts.push_back(as_sparse(on, part, {axis}));
  }
  return {sparse::converted(on, sparse::concatenate(on, parts, axis, type.dtype), format)};
}

Values diagonal(const SparseCall& at) { return {sparse::diagonal(ArrayMath(at.device), at[0].sparse())}; }

Values zeros_like(const SparseCall& at) {
  const ArrayMath on(at.device);
  const SparseMatrix x = at[0].sparse();
  const DType dtype = result_type(at).dtype;
  if (dtype == DType::Utf8) refuse_sparse(at, "it cannot hold text");
  Shape none = x.values.shape();
  none[0] = 0;
  return {sparse::from_rising_keys(on, x.format, x.shape, on.sequence(0), on.full(dtype, none, 0))};
}

Values matrix_product(const SparseCall& at) {
  const ArrayMath on(at.device);
  result_type(at);
  const Value& a = at.inputs[0];
  const Value& b = at.inputs[1];
  if (a.is_sparse() && b.is_sparse()) return {sparse::multiply(on, a.sparse(), b.sparse())};
  if (a.is_sparse()) return {multiply_batch(on, a.sparse(), b.dense())};
  return {transposed(multiply_batch(on, b.sparse().transposed(), transposed(a.dense())))};
}

Values update(const SparseCall& at) {
  const ArrayMath on(at.device);
  result_type(at);
  if (!at[0].is_sparse() || std::ranges::count_if(at.inputs, &Value::is_sparse) > 1)
    refuse_sparse(at, "only the gradient may be one");
  const SparseMatrix gradient = at[0].sparse();
  Values inputs = {gradient.values};
  for (size_t i = 1; i < at.inputs.size(); ++i) {
    const bool is_matrix = at[i].is_present() && !at[i].shape().empty();
    inputs.push_back(is_matrix ? sparse::whole_at_entries(on, at[i].dense(), gradient) : at[i]);
  }
  Values results = at.run(at.call.op(), inputs, at.call);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].shape().empty()) continue;
    const SparseMatrix entries = gradient.with_values(on.packed(results[i].dense(), results[i].dtype()));
    require(at[i].is_present(), "with a sparse gradient, the state must be given");
    results[i] = i == 0 ? Value(entries) : on.copy(at[i].dense(), entries.dtype());
    if (i > 0) sparse::write_entries(on, entries, results[i].dense());
  }
  return results;
}

}  // namespace ndg::core::sparse_rules

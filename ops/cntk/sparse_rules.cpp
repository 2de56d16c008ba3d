#include "ops/cntk/sparse_rules.h"

#include "helpers/sparse/matmul.h"
#include "helpers/sparse/selection.h"
#include "ops/sparse/support.h"

namespace ndg::core::sparse_rules {
namespace {

Expr number(int64_t value) { return Expr::parameter(value); }

Value scaled(const SparseCall& at, const Value& x, const char* factor) {
  return run_named(at, "mul_scalar", {x}, {{"scalar", at.call.get(factor)}});
}

}  // namespace

// Unlike the dense form's, this velocity leaves the rate out, and does not change if there is no momentum.
Values cntk_momentum(const SparseCall& at) {
  Attributes attributes = at.call;
  attributes.set(attributes.index_of("rate"), 1);
  const Call unscaled(at.call.op(), {at.call.input(0), at.call.input(1)}, attributes);
  Values results = update({unscaled, at.inputs, at.device, at.run});
  results[0] = scaled(at, results[0], "rate");
  if (at.call.number("momentum") == 0) results[1] = ArrayMath(at.device).copy(at[1].dense(), results[1].dtype());
  return results;
}

// Each window of each column becomes a row of a sparse matrix, which multiplies the filters.
Values column_convolution(const SparseCall& at) {
  const ArrayMath on(at.device);
  const Type type = result_type(at);
  const Shape shape = to_shape(type.shape);
  if (element_count(shape) == 0) return {on.full(type.dtype, shape, 0)};
  if (!at[1].is_sparse()) return at.run(at.call.op(), {as_dense(on, at[0]), at[1]}, at.call);
  const NDArray filters = as_dense(on, at[0]);
  const SparseMatrix x = sparse::compressed(on, at[1].sparse());
  const int64_t channels = at.call.integer("channels");
  const int64_t step = at.call.integer("stride") * channels;
  const int64_t width = filters.shape()[1];
  const int64_t steps = shape[0] / filters.shape()[0];
  const int64_t entries = x.values.count();

  // An entry has a key for each window that it may be in, which is -1 if it is not.
  const NDArray keys = on.flat(
      on.map(DType::Int64, {ceil_divide(width, step), entries},
             {sparse::coordinates_along(on, x, 0), sparse::coordinates_along(on, x, 1)},
             [&](const Exprs& own, const Expr& position) {
               const Expr window = own[0] / number(step) - position / number(entries);
               const Expr tap = own[0] - window * number(step);
               const Expr by_channel = tap % number(channels) * number(width / channels) + tap / number(channels);
               const Expr key =
                   (own[1] * number(steps) + window) * number(width) + (at.call.flag("channelwise") ? by_channel : tap);
               return select((window >= 0) & (window < number(steps)) & (tap < number(width)), key, -1);
             }));
  const NDArray kept = on.true_indices(
      on.map(DType::Bool, keys.shape(), {keys}, [](const Exprs& key, const Expr&) { return key[0] >= 0; }));
  const NDArray sources = on.integers(
      kept.count(), {kept}, [&](const Exprs& position, const Expr&) { return position[0] % number(entries); });
  const SparseMatrix windows = sparse::from_keys(on, SparseFormat::csr(), {shape[1] * steps, width},
                                                 on.take(keys, kept), on.take(x.values, sources));
  return {sparse::shaped(sparse::multiply(on, windows, filters.permute({1, 0})), {shape[1], shape[0]}).permute({1, 0})};
}

Values tensor_shuffle(const SparseCall& at) {
  const ArrayMath on(at.device);
  const Shape shape = to_shape(result_type(at).shape);
  const Axes sizes = at.call.integers("sizes");
  const SparseMatrix shuffled = sparse::moved(on, at[0].sparse(), shape, [&](const Expr& row, const Expr& column) {
    Expr rest = column * number(shape[0]) + row;
    Exprs digits;
    for (const int64_t size : sizes) digits.push_back(std::exchange(rest, rest / number(size)) % number(size));
    Expr position = digits[4];
    for (const size_t axis : {1, 2, 3, 0}) position = position * number(sizes[axis]) + digits[axis];
    return std::pair(position % number(shape[0]), position / number(shape[0]));
  });
  return {scaled(at, shuffled, "scale")};
}

}  // namespace ndg::core::sparse_rules

#include "ops/onnx/vision/taps.h"

namespace ndg::core::onnx {
namespace {

Var as_matrix(const Var& x) { return with_axes_merged(x, 0, x.rank() - 1); }

// The index -1 counts from the end, and so finds this row. A weight of 0 would not do, since a pixel may be NaN.
Var with_zero_row(const Var& table) { return pad_axis(table, 0, 0, 1); }

Var in_shape_of(const Taps& taps, const Var& samples) {
  return reshape(samples, joined(slice(taps.indices.shape(), 0, taps.indices.rank() - 1), {samples.size(1)}));
}

}  // namespace

Taps single_taps(const Var& indices, DType dtype) {
  const Var column = expand(cast(indices, DType::Int64), -1);
  return {column, full(indices.builder(), {dtype, column.shape()}, 1)};
}

Taps taps_at(const Var& positions, const Var& weights, const Dim& size) {
  const Vars both = compute("taps", {positions, weights, size_value(positions.builder(), size)}, [](Terms& t) {
    const Expr is_inside = (t[0] >= 0) & (t[0] < t[2]);
    return Exprs{select(is_inside, cast(t[0], DType::Int64), -1), select(is_inside, t[1], 0)};
  });
  return {both[0], both[1]};
}

Vars linear_neighbours(const Var& coordinates) {
  return compute("neighbours", {expand(coordinates, -1), numbers(coordinates.builder(), {0, 1}, coordinates.dtype())},
                 [](Terms& t) {
                   const Expr fraction = t[0] - floor(t[0]);
                   return Exprs{floor(t[0]) + t[1], select(t[1] == 0, 1 - fraction, fraction)};
                 });
}

Taps combined(const Taps& slow, const Taps& fast, const Dim& fast_size) {
  const Var size = size_value(slow.indices.builder(), fast_size);
  const Var indices = compute("pixel", {expand(slow.indices, -1), expand(fast.indices, -2), size},
                              [](Terms& t) { return select((t[0] < 0) | (t[1] < 0), -1, t[0] * t[2] + t[1]); });
  const Var weights = broadcast_to(expand(slow.weights, -1) * expand(fast.weights, -2), indices.shape());
  return {with_axes_merged(indices, indices.rank() - 2, 2), with_axes_merged(weights, indices.rank() - 2, 2)};
}

Var pixel_table(const Var& images) { return as_matrix(move_axis(images, 1, -1)); }

Var sum_of_taps(const Var& table, const Taps& taps) {
  return in_shape_of(
      taps, invoke(ops::weighted_take, {with_zero_row(table), as_matrix(taps.indices), as_matrix(taps.weights)}));
}

// A scan holds one tap of each sample at a time, where a gather would hold them all.
Var max_of_taps(const Var& table, const Taps& taps) {
  const Var pixels = with_zero_row(table);
  const Var indices = transpose_matrices(as_matrix(taps.indices));
  const Var lowest =
      full(table.builder(), {table.dtype(), {indices.size(1), table.size(1)}}, Scalar::lowest(table.dtype()));
  const Vars maxima =
      table.builder().scan({lowest}, {indices, transpose_matrices(as_matrix(taps.weights))}, [&](const Vars& now) {
        return Vars{invoke("maximum", {now[0], cast(take(pixels, now[1], 0) * expand(now[2], 1), table.dtype())})};
      });
  return in_shape_of(taps, maxima[0]);
}

void declare_vision(Registry& registry) {
  declare_grids(registry);
  declare_regions(registry);
  declare_suppression(registry);
}

}  // namespace ndg::core::onnx

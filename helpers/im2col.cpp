#include "helpers/im2col.h"

#include <algorithm>

#include "libnd4j/interruption.h"
#include "loops/loops.h"

namespace ndg::core::helpers {
namespace {

// Returns the view [batch, channels, position in the window..., position of the window...] of a padded input.
View im2col(const Window& window, const View& input, const Shape& output) {
  View view{input.data, input.dtype, {input.shape[0], input.shape[1]}, {input.strides[0], input.strides[1]}};
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    view.shape.push_back(window.size[axis]);
    view.strides.push_back(window.size[axis] > 1 ? input.strides[axis + 2] * window.dilations[axis] : 0);
  }
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    view.shape.push_back(output[axis + 2]);
    view.strides.push_back(output[axis + 2] > 1 ? input.strides[axis + 2] * window.strides[axis] : 0);
  }
  view.count();
  return view;
}

void reduce_windows(Device device, Primitive reduction, const Window& window, const View& image, View output) {
  const View windows = im2col(window, image, output.shape);
  output.shape.insert(output.shape.begin() + 2, window.axes(), 1);
  output.strides.insert(output.strides.begin() + 2, window.axes(), 0);
  Formula formula;
  formula.reduce_over(AxisSet((uint64_t{1} << window.axes()) - 1) << 2);
  const Expr total = cast(Formula::reduce(reduction, formula.input(0, image.dtype)), output.dtype);
  run_program(formula.finish({total}),
              {.device = device, .shape = windows.shape, .inputs = {&windows, 1}, .outputs = {&output, 1}});
}

}  // namespace

bool fits_libraries(const Window& window, const Shape& input, const Shape& output) {
  constexpr size_t kMaxAxes = 3;
  const auto is_small = [](const Shape& sizes) { return std::ranges::max(sizes) < 1 << 20; };
  return window.axes() <= kMaxAxes && std::min(element_count(input), element_count(output)) > 0 &&
         std::max(element_count(input), element_count(output)) < int64_t{1} << 31 && is_small(window.strides) &&
         is_small(window.dilations) && is_small(window.pads_before) && is_small(window.pads_after);
}

Scratch padded(Device device, const Window& window, const View& input, DType dtype, Scalar value, bool is_nhwc) {
  Shape shape = input.shape;
  for (size_t axis = 0; axis < window.axes(); ++axis)
    shape[axis + 2] += window.pads_before[axis] + window.pads_after[axis];
  Scratch result(device, dtype, shape, image_order(input.rank(), is_nhwc));
  if (shape != input.shape) fill(device, result, value);
  View inside = result;  // NOLINT(cppcoreguidelines-slicing)
  for (int64_t axis = 2; axis < input.rank(); ++axis)
    inside = inside.slice(axis, window.pads_before[axis - 2], input.shape[axis]);
  copy(device, input, inside);
  return result;
}

// It takes one example at a time, since the im2col matrix is many times the size of the input.
void convolve_by_im2col(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
                        const View& output, const Matmul& matmul) {
  if (output.count() == 0) return;
  const int64_t depth = weights.count() / weights.shape[0];
  const int64_t pixels = output.count() / output.shape[0] / output.shape[1];
  const DenseInput filters(device, weights, output.dtype);
  write_dense(device, output, output.dtype, all_axes(output.rank()), [&](const View& dense) {
    for (int64_t example = 0; example < input.shape[0]; ++example) {
      held_limits().check();
      const Scratch image = padded(device, window, input.slice(0, example, 1), output.dtype, 0);
      const DenseInput columns(device, im2col(window, image, output.shape), output.dtype);
      matmul(filters.reshape({groups, output.shape[1] / groups, depth}), columns.reshape({groups, depth, pixels}),
             dense.select(0, example).reshape({groups, output.shape[1] / groups, pixels}));
    }
  });
}

void pool_by_im2col(Device device, PoolKind kind, const Window& window, const View& input, const View& output) {
  if (output.count() == 0) return;
  if (kind == PoolKind::Max) {
    std::optional<Scratch> image;
    if (std::ranges::max(window.pads_before) + std::ranges::max(window.pads_after) > 0) {
      image = padded(device, window, input, input.dtype, Scalar::lowest(input.dtype), is_channels_last(output));
    }
    return reduce_windows(device, Primitive::ReduceMax, window, image ? *image : input, output);
  }
  const DType dtype = compute_type(output.dtype);
  const Scratch totals(device, dtype, output.shape);
  reduce_windows(device, Primitive::Sum, window, padded(device, window, input, dtype, 0), totals);

  const auto one_plane = [](Shape shape) {
    shape[0] = shape[1] = 1;
    return shape;
  };
  const Scratch ones(device, dtype, one_plane(input.shape));
  const Scratch counts(device, dtype, one_plane(output.shape));
  fill(device, ones, 1);
  reduce_windows(device, Primitive::Sum, window, padded(device, window, ones, dtype, kind == PoolKind::Average ? 0 : 1),
                 counts);
  evaluate(device, output, {totals, counts}, [](Formula&, const Exprs& x) { return x[0] / x[1]; });
}

}  // namespace ndg::core::helpers

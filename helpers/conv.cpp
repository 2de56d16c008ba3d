#include "helpers/conv.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "helpers/cpu/conv/conv.h"
#include "helpers/cpu/onednn/float32.h"
#include "helpers/cuda/conv/conv.h"
#include "helpers/gemm.h"
#include "libnd4j/interruption.h"
#include "loops/loops.h"

namespace ndg::core::helpers {
namespace {

constexpr size_t kMaxVendorAxes = 3;

// The vendors count in 32 bits.
bool suits_vendor(const Window& window, const View& input, const View& output) {
  const auto is_small = [](const Shape& sizes) { return std::ranges::max(sizes) < 1 << 20; };
  return window.axes() <= kMaxVendorAxes && input.count() > 0 &&
         std::max(input.count(), output.count()) < int64_t{1} << 31 && is_small(window.strides) &&
         is_small(window.dilations) && is_small(window.pads_before) && is_small(window.pads_after);
}

// Whether every window holds an element. oneDNN refuses or mishandles those that are all padding.
bool has_no_empty_window(const Window& window) {
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t padding = std::max(window.pads_before[axis], window.pads_after[axis]);
    if (padding >= window.size[axis] || (padding > 0 && window.dilations[axis] > 1)) return false;
  }
  return true;
}

Window without_padding(Window window) {
  std::ranges::fill(window.pads_before, 0);
  std::ranges::fill(window.pads_after, 0);
  return window;
}

Scratch padded(Device device, const Window& window, const View& input, DType dtype, Scalar value,
               bool channels_last = false) {
  Shape shape = input.shape;
  for (size_t axis = 0; axis < window.axes(); ++axis)
    shape[axis + 2] += window.pads_before[axis] + window.pads_after[axis];
  Scratch result(device, dtype, shape, image_order(input.rank(), channels_last));
  if (shape != input.shape) fill(device, result, value);
  View inside = result;  // NOLINT(cppcoreguidelines-slicing)
  for (int64_t axis = 2; axis < input.rank(); ++axis)
    inside = inside.slice(axis, window.pads_before[axis - 2], input.shape[axis]);
  copy(device, input, inside);
  return result;
}

// [batch, channels, place in the window..., place of the window...], over an input that is already padded.
View unfolded(const Window& window, const View& input, const Shape& output) {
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

// One example at a time, since the unfolded input is many times its size.
void convolve_by_matmul(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
                        const View& output) {
  const int64_t depth = weights.count() / weights.shape[0];
  const int64_t places = output.count() / output.shape[0] / output.shape[1];
  const DenseInput filters(device, weights, output.dtype);
  write_dense(device, output, output.dtype, all_axes(output.rank()), [&](const View& dense) {
    for (int64_t example = 0; example < input.shape[0]; ++example) {
      held_limits().check();
      const Scratch image = padded(device, window, input.slice(0, example, 1), output.dtype, 0);
      const DenseInput columns(device, unfolded(window, image, output.shape), output.dtype);
      matmul(device, filters.reshape({groups, output.shape[1] / groups, depth}),
             columns.reshape({groups, depth, places}),
             dense.select(0, example).reshape({groups, output.shape[1] / groups, places}));
    }
  });
}

bool convolve_by_cpu_kernel(const Window& window, int64_t groups, const View& input, const View& weights,
                            const View& output) {
  constexpr Device kHost = Device::cpu();
  const DType dtype = compute_type(output.dtype);
  if (!suits_vendor(window, input, output) || dtype != DType::Float32) return false;
  const bool channels_last = is_channels_last(output);
  const Axes order = image_order(output.rank(), channels_last);
  const DenseInput image(kHost, input, dtype, order);
  const DenseInput filters(kHost, weights, dtype, order);
  bool done = false;
  write_dense(kHost, output, dtype, order, [&](const View& dense) {
    const Convolution problem{window, groups, image, filters, dense, channels_last};
    done = cpu::convolve_planes(problem) || onednn::convolve(problem);
  });
  return done;
}

bool convolve_by_gpu_kernel(Device device, Window window, int64_t groups, const View& input, const View& weights,
                            const cuda::LibraryOptions& method, const View& output) {
  if (!is_floating(output.dtype) || !suits_vendor(window, input, output)) return false;
  const bool channels_last = is_channels_last(output);
  const Axes order = image_order(output.rank(), channels_last);
  const bool slides =
      cuda::is_depthwise(groups, weights.shape) && cuda::fits_sliding_window(window, input.shape, output.shape);
  std::optional<Scratch> with_padding;
  if (!slides && window.pads_before != window.pads_after) {
    with_padding = padded(device, window, input, output.dtype, 0, channels_last);
    window = without_padding(window);
  }
  const DenseInput image(device, with_padding ? *with_padding : input, output.dtype, order);
  if (slides)
    return cuda::convolve_depthwise(device, {window, groups, image, weights, output, channels_last}, method.epilogue);
  const DenseInput filters(device, weights, output.dtype, order);
  return cuda::libraries(device).convolve({window, groups, image, filters, output, channels_last},
                                          cuda::ConvDirection::Forward, method, cuda::Workspace(device).allocator());
}

void reduce_windows(Device device, Primitive reduction, const Window& window, const View& image, View output) {
  const View windows = unfolded(window, image, output.shape);
  output.shape.insert(output.shape.begin() + 2, window.axes(), 1);
  output.strides.insert(output.strides.begin() + 2, window.axes(), 0);
  Formula formula;
  formula.reduce_over(AxisSet((uint64_t{1} << window.axes()) - 1) << 2);
  const Expr total = cast(Formula::reduce(reduction, formula.input(0, image.dtype)), output.dtype);
  run_program(formula.finish({total}),
              {.device = device, .shape = windows.shape, .inputs = {&windows, 1}, .outputs = {&output, 1}});
}

void pool_by_formula(Device device, PoolKind kind, const Window& window, const View& input, const View& output) {
  if (kind == PoolKind::Max) {
    std::optional<Scratch> image;
    if (std::ranges::max(window.pads_before) + std::ranges::max(window.pads_after) > 0) {
      image = padded(device, window, input, input.dtype, Scalar::lowest(input.dtype), is_channels_last(output));
    }
    return reduce_windows(device, Primitive::Largest, window, image ? *image : input, output);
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

// oneDNN's maximum passes over NaN, and starts from the lowest finite number.
bool is_all_finite(const View& image) {
  float total = 0;
  const View output{reinterpret_cast<std::byte*>(&total), DType::Float32, {}, {}};
  Formula formula;
  formula.reduce_over(AxisSet().set());
  run_program(formula.finish({row_sum(formula.input(0, image.dtype))}),
              {.device = Device::cpu(), .shape = image.shape, .inputs = {&image, 1}, .outputs = {&output, 1}});
  return std::isfinite(total);
}

bool pool_by_kernel(Device device, PoolKind kind, const Window& window, const View& input, const View& output) {
  const DType dtype = device.is_cuda() ? output.dtype : compute_type(output.dtype);
  const bool suits_onednn =
      dtype == DType::Float32 && suits_vendor(window, input, output) && has_no_empty_window(window);
  if (!device.is_cuda() && !suits_onednn) return false;
  const Axes order = image_order(output.rank(), is_channels_last(output));
  const DenseInput image(device, input, dtype, order);
  if (!device.is_cuda() && kind == PoolKind::Max && !is_all_finite(image)) return false;
  bool done = false;
  write_dense(device, output, dtype, order, [&](const View& dense) {
    const Pooling problem{kind, window, image, dense};
    done = device.is_cuda() ? cuda::pool(device, problem, is_channels_last(output)) : onednn::pool(problem);
  });
  return done;
}

}  // namespace

void convolve_on_gpu(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
                     const cuda::LibraryOptions& method, const View& output) {
  if (convolve_by_gpu_kernel(device, window, groups, input, weights, method, output)) return;
  if (method.epilogue.is_empty()) return convolve_by_matmul(device, window, groups, input, weights, output);
  const Scratch totals(device, output.dtype, output.shape, image_order(output.rank(), is_channels_last(output)));
  convolve_on_gpu(device, window, groups, input, weights, method.without_epilogue(), totals);
  cuda::run_epilogue(device, method.epilogue, totals, 1, output);
}

void convolve(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
              const View* bias, const View& output) {
  if (output.count() == 0) return;
  const Axes order = image_order(output.rank(), is_channels_last(output));
  if (device.is_cuda()) {
    std::optional<DenseInput> shifts;
    const cuda::LibraryOptions method{{bias != nullptr ? shifts.emplace(device, *bias, output.dtype).data : nullptr}};
    return write_dense(device, output, output.dtype, order, [&](const View& dense) {
      convolve_on_gpu(device, window, groups, input, weights, method, dense);
    });
  }
  // The bias is added on the way out of a temporary array, as a formula may not write what it reads.
  std::optional<Scratch> unbiased;
  if (bias != nullptr) unbiased.emplace(device, output.dtype, output.shape, order);
  const View& result = unbiased ? *unbiased : output;
  if (!convolve_by_cpu_kernel(window, groups, input, weights, result)) {
    convolve_by_matmul(device, window, groups, input, weights, result);
  }
  if (bias == nullptr) return;
  View per_channel = *bias;
  per_channel.shape.resize(output.rank() - 1, 1);
  per_channel.strides.resize(output.rank() - 1, 0);
  evaluate(device, output, {result, per_channel}, [](Formula&, const Exprs& x) { return x[0] + x[1]; });
}

void pool(Device device, PoolKind kind, const Window& window, const View& input, const View& output) {
  if (output.count() == 0) return;
  if (!pool_by_kernel(device, kind, window, input, output)) pool_by_formula(device, kind, window, input, output);
}

}  // namespace ndg::core::helpers

#include "helpers/cuda/conv/conv.h"

#include <fmt/ranges.h>

#include "helpers/cuda/conv/depthwise.h"
#include "helpers/cuda/gemm/gemm.h"
#include "helpers/cuda/launch.h"
#include "helpers/im2col.h"
#include "helpers/rows.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;

constexpr size_t kAxes = 3;
constexpr int64_t kRowsPerThread = 4;
constexpr int64_t kMaxUnrolledTaps = 49;

// Returns the fields of sliding_window.cuh's ConvGeometry.
Words geometry_of(const Window& window, const View& input, const Shape& output) {
  Words words;
  append(words, std::array{input.shape[0], input.shape[1], input.strides[0], input.strides[1]});
  for (size_t axis = window.axes(); axis < kAxes; ++axis) append(words, std::array{1, 1, 1, 1, 1, 0, 0});
  for (size_t axis = 0; axis < window.axes(); ++axis) {
    append(words, std::array{input.shape[axis + 2], output[axis + 2], window.size[axis], window.strides[axis],
                             window.dilations[axis], window.pads_before[axis], input.strides[axis + 2]});
  }
  return words;
}

std::string unrolled_sizes(const Window& window) {
  Shape sizes = element_count(window.size) <= kMaxUnrolledTaps ? window.size : Shape(window.axes(), 0);
  sizes.insert(sizes.begin(), kAxes - sizes.size(), 1);
  return fmt::to_string(fmt::join(sizes, ", "));
}

// Tells whether an image is as the kernels take it, with gaps after its pixels at most.
bool is_laid_out(const View& image, DType dtype, bool channels_last) {
  const Axes order = image_order(image.rank(), channels_last);
  const bool has_gaps =
      channels_last && row_stride(image, order) && extent_of(image.shape, image.strides).end <= kMaxElements;
  return image.dtype == dtype && (has_gaps || has_dense_order(image, order));
}

// Calls run(input, output) with images that are laid out alike, through copies if need be.
template <typename Run>
void with_images_laid_out(Device device, const View& input, const View& output, const Run& run) {
  const bool channels_last = is_channels_last(output);
  const Axes order = image_order(output.rank(), channels_last);
  std::optional<DenseInput> dense;
  const View& image =
      is_laid_out(input, output.dtype, channels_last) ? input : dense.emplace(device, input, output.dtype, order);
  if (is_laid_out(output, output.dtype, channels_last)) return run(image, output);
  write_dense(device, output, output.dtype, order, [&](const View& result) { run(image, result); });
}

// `weights` is [filters, taps].
void slide(Device device, std::string_view combining, const Window& window, const View& input, const View& output,
           const View& weights) {
  const bool channels_last = is_channels_last(output);
  const auto pixel_step = [&](const View& image) {
    return channels_last ? row_stride(image, core::channels_last(image.rank())).value() : 1;
  };
  const int64_t steps = input.shape[1] | pixel_step(input) | pixel_step(output);
  const int64_t lanes =
      channels_last ? lanes_for(input.dtype, input.data, output.data, weights.data, steps * size_of(input.dtype)) : 1;
  const int64_t rows = window.axes() > 1 ? output.shape[output.rank() - 2] : 1;
  const int64_t rows_per_thread =
      lanes == 1 && rows >= kRowsPerThread && element_count(window.size) <= kMaxUnrolledTaps ? kRowsPerThread : 1;
  Shape threads = output.shape;
  threads[threads.size() - 2] = ceil_divide(threads[threads.size() - 2], rows_per_thread);
  Grid grid = Grid::of_items(element_count(threads) / lanes);
  grid.starts_early = true;
  launch(device, sources::sliding_window,
         fmt::format("Slide<{}, Combining::{}, {}, {}, {}, {}>", type_name(input.dtype), combining, rows_per_thread,
                     lanes, channels_last, unrolled_sizes(window)),
         grid, geometry_of(window, input, threads), rows, pixel_step(output), input.data, output.data, weights.data,
         weights.strides[1], weights.strides[0]);
}

bool fits_sliding_window(const Window& window, const Shape& input, const Shape& output) {
  return window.axes() <= kAxes && element_count(window.size) <= kMaxWindowTaps && element_count(input) > 0 &&
         std::max(element_count(input), element_count(output)) <= kMaxElements && has_small_steps(window);
}

// Returns false for an epilogue that the kernel lacks. Filters that are too large for registers slide.
bool convolve_depthwise(Device device, const Convolution& problem, const Epilogue& epilogue) {
  const auto& [window, groups, input, given, output, channels_last] = problem;
  const bool is_tiled = fits_depthwise_kernel(output.dtype, window);
  if (!is_tiled && !epilogue.is_empty()) return false;
  const DenseInput weights(device, given, output.dtype,
                           channels_last ? filters_last(given.rank()) : all_axes(given.rank()));
  with_images_laid_out(device, input, output, [&](const View& image, const View& result) {
    if (is_tiled) {
      const Depthwise kernel(device, {problem.window, problem.groups, image, weights, result, problem.channels_last},
                             epilogue.activation, epilogue.residual != nullptr, false);
      return kernel.run(image.data, weights.data, epilogue, result.data);
    }
    const int64_t taps = element_count(problem.window.size);
    const Strides strides = problem.channels_last ? Strides{1, problem.groups} : Strides{taps, 1};
    slide(device, "Weighted", problem.window, image, result,
          {weights.data, weights.dtype, {problem.groups, taps}, strides});
  });
  return true;
}

Window without_padding(Window window) {
  std::ranges::fill(window.pads_before, 0);
  std::ranges::fill(window.pads_after, 0);
  return window;
}

// Returns false if no kernel takes the problem with its epilogue.
bool convolve_by_kernel(Device device, Window window, int64_t groups, const View& input, const View& weights,
                        const LibraryOptions& options, const View& output) {
  if (!is_floating(output.dtype) || !fits_libraries(window, input.shape, output.shape)) return false;
  const bool channels_last = is_channels_last(output);
  const Axes order = image_order(output.rank(), channels_last);
  if (is_depthwise(groups, weights.shape) && fits_sliding_window(window, input.shape, output.shape))
    return convolve_depthwise(device, {window, groups, input, weights, output, channels_last}, options.epilogue);
  std::optional<Scratch> with_padding;
  if (window.pads_before != window.pads_after) {
    with_padding = padded(device, window, input, output.dtype, 0, channels_last);
    window = without_padding(window);
  }
  const DenseInput filters(device, weights, output.dtype, order);
  bool is_done = false;
  const auto run = [&](const View& image, const View& result) {
    is_done = libraries(device).convolve({window, groups, image, filters, result, channels_last},
                                         ConvDirection::Forward, options, Workspace(device).allocator());
  };
  const View& image = with_padding ? *with_padding : input;
  with_images_laid_out(device, image, output, run);
  // cuDNN has more engines for dense images.
  if (!is_done && !(has_dense_order(image, order) && has_dense_order(output, order))) {
    write_dense(device, output, output.dtype, order,
                [&](const View& result) { run(DenseInput(device, image, output.dtype, order), result); });
  }
  return is_done;
}

}  // namespace

bool has_small_steps(const Window& window) {
  const auto is_small = [](const Shape& sizes) { return std::ranges::max(sizes) < kMaxStep; };
  return std::ranges::all_of(std::array{window.strides, window.dilations, window.pads_before, window.pads_after},
                             is_small);
}

Axes filters_last(int rank) {
  Axes order = all_axes(rank);
  std::ranges::rotate(order, order.begin() + 1);
  return order;
}

void convolve(Device device, const Window& window, int64_t groups, const View& input, const View& weights,
              const LibraryOptions& options, const View& output) {
  if (output.count() == 0 || convolve_by_kernel(device, window, groups, input, weights, options, output)) return;
  if (options.epilogue.is_empty()) {
    return convolve_by_im2col(
        device, window, groups, input, weights, output,
        [&](const View& a, const View& b, const View& result) { matmul(device, a, b, result, {}); });
  }
  const Scratch totals(device, output.dtype, output.shape, image_order(output.rank(), is_channels_last(output)));
  convolve(device, window, groups, input, weights, options.without_epilogue(), totals);
  apply_epilogue(device, options.epilogue, totals, 1, output);
}

void pool(Device device, PoolKind kind, const Window& window, const View& input, const View& output) {
  constexpr std::array<std::string_view, 3> kKinds = {"Max", "Average", "AverageWithPadding"};
  if (output.count() == 0) return;
  if (!is_floating(input.dtype) || !fits_sliding_window(window, input.shape, output.shape))
    return pool_by_im2col(device, kind, window, input, output);
  with_images_laid_out(device, input, output, [&](const View& image, const View& result) {
    slide(device, kKinds.at(static_cast<size_t>(kind)), window, image, result, {nullptr, input.dtype, {0, 0}, {0, 0}});
  });
}

void max_pool_gradient(Device device, const Pooling& problem, bool channels_last, const View& gradient) {
  const auto& [kind, window, input, arriving] = problem;
  const int64_t pixel_bytes = input.shape[1] * size_of(input.dtype);
  const int64_t lanes =
      channels_last ? lanes_for(input.dtype, input.data, arriving.data, gradient.data, pixel_bytes) : 1;
  const std::string form =
      fmt::format("<{}, {}, {}, {}>", type_name(input.dtype), lanes, channels_last, unrolled_sizes(window));
  const Words geometry = geometry_of(window, input, arriving.shape);
  const Scratch taps(device, DType::UInt8, arriving.shape);
  const std::string_view source = joined_sources<sources::sliding_window, sources::pool_gradient>();
  launch(device, source, "FindMaxima" + form, Grid::of_items(arriving.count() / lanes), geometry, input.data,
         taps.data);
  launch(device, source, "RouteToMaxima" + form, Grid::of_items(gradient.count() / lanes), geometry, taps.data,
         arriving.data, gradient.data);
}

}  // namespace ndg::core::helpers::cuda

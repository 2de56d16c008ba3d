#include "helpers/cuda/conv/conv.h"

#include <fmt/ranges.h>

#include "helpers/cuda/launch.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

using core::cuda::type_name;

constexpr size_t kAxes = 3;
constexpr int64_t kRowsPerThread = 4;
constexpr int64_t kMaxUnrolledTaps = 49;

// The fields of sliding_window.cuh's ConvGeometry.
Words images_of(const Window& window, const View& input, const Shape& output) {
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

int64_t channels_per_thread(const View& input, const View& output, bool channels_last, const std::byte* weights,
                            const std::byte* bias) {
  const int64_t pixel_bytes = input.shape[1] * size_of(input.dtype);
  return channels_last ? lanes_for(input.dtype, input.data, output.data, weights, bias, pixel_bytes) : 1;
}

// `weights` is [filters, taps].
void slide(Device device, std::string_view combining, const Window& window, const View& input, const View& output,
           bool channels_last, const View& weights, const Epilogue& epilogue) {
  const int64_t lanes = channels_per_thread(input, output, channels_last, weights.data, epilogue.bias);
  const int64_t rows = window.axes() > 1 ? output.shape[output.rank() - 2] : 1;
  const int64_t rows_per_thread =
      lanes == 1 && rows >= kRowsPerThread && element_count(window.size) <= kMaxUnrolledTaps ? kRowsPerThread : 1;
  Shape threads = output.shape;
  threads[threads.size() - 2] = ceil_divide(threads[threads.size() - 2], rows_per_thread);
  launch(device, sources::sliding_window,
         fmt::format("Slide<{}, Combining::{}, {}, {}, {}, {}>", type_name(input.dtype), combining, rows_per_thread,
                     lanes, channels_last, unrolled_sizes(window)),
         Grid::of_items(element_count(threads) / lanes), images_of(window, input, threads), rows, input.data,
         output.data, weights.data, weights.strides[1], weights.strides[0], epilogue.bias,
         epilogue.activation == Activation::Relu);
}

}  // namespace

bool fits_sliding_window(const Window& window, const Shape& input, const Shape& output) {
  const auto is_small = [](const Shape& sizes) { return std::ranges::max(sizes) < kMaxStep; };
  return window.axes() <= kAxes && element_count(window.size) <= kMaxWindowTaps && element_count(input) > 0 &&
         std::max(element_count(input), element_count(output)) <= kMaxElements &&
         std::ranges::all_of(std::array{window.strides, window.dilations, window.pads_before, window.pads_after},
                             is_small);
}

bool pool(Device device, const Pooling& problem, bool channels_last) {
  constexpr std::array<std::string_view, 3> kKinds = {"Max", "Average", "AverageWithPadding"};
  const auto& [kind, window, input, output] = problem;
  if (!is_floating(input.dtype) || !fits_sliding_window(window, input.shape, output.shape)) return false;
  slide(device, kKinds.at(static_cast<size_t>(kind)), window, input, output, channels_last,
        {nullptr, input.dtype, {0, 0}, {0, 0}}, {});
  return true;
}

void route_to_maxima(Device device, const Pooling& problem, bool channels_last, const View& gradient) {
  launch(device, sources::sliding_window,
         fmt::format("RouteToMaxima<F32, {}, {}>", channels_last, unrolled_sizes(problem.window)),
         Grid::of_items(gradient.count()), images_of(problem.window, problem.input, problem.output.shape),
         problem.input.data, problem.output.data, gradient.data);
}

Axes filters_last(int rank) {
  Axes order = all_axes(rank);
  std::ranges::rotate(order, order.begin() + 1);
  return order;
}

bool convolve_depthwise(Device device, const Convolution& problem, const Epilogue& epilogue) {
  const auto& [window, groups, input, given, output, channels_last] = problem;
  if (epilogue.residual != nullptr || epilogue.activation == Activation::GeluTanh) return false;
  const DenseInput weights(device, given, input.dtype,
                           channels_last ? filters_last(given.rank()) : all_axes(given.rank()));
  const int64_t taps = element_count(window.size);
  slide(device, "Weighted", window, input, output, channels_last,
        {weights.data, weights.dtype, {groups, taps}, channels_last ? Strides{1, groups} : Strides{taps, 1}}, epilogue);
  return true;
}

void find_weights_gradient(Device device, const Convolution& problem, const LibraryOptions& method) {
  Convolution dense = problem;
  const Axes order = problem.channels_last ? channels_last(problem.input.rank()) : all_axes(problem.input.rank());
  std::vector<Scratch> copies;
  for (View* view : {&dense.input, &dense.weights, &dense.output}) {
    if (has_dense_order(*view, order) && lanes_for(view->dtype, view->data) > 1) continue;
    const View& aligned = copies.emplace_back(device, view->dtype, view->shape, order);
    if (view != &dense.weights) copy(device, *view, aligned);
    *view = aligned;
  }
  if (!libraries(device).convolve(dense, ConvDirection::WeightsGradient, method, Workspace(device).allocator()))
    fail(Status::Unsupported, "cuDNN has no algorithm for these shapes; with optimize off it is not needed");
  if (dense.weights.data != problem.weights.data) copy(device, dense.weights, problem.weights);
}

}  // namespace ndg::core::helpers::cuda

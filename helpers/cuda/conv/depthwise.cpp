#include "helpers/cuda/conv/depthwise.h"

#include "helpers/cuda/activations.h"
#include "helpers/cuda/conv/conv.h"
#include "helpers/cuda/launch.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMaxTaps = 81;
constexpr int64_t kMaxStride = 2;
constexpr int64_t kMaxRowInputs = 32;  // A word has a bit for each.

std::string_view source() { return joined_sources<sources::activations, sources::lanes, sources::depthwise>(); }

// A signal is taken as an image of one column, so that a strip runs along it.
Convolution with_two_axes(Convolution problem) {
  Window& window = problem.window;
  if (window.axes() == 2) return problem;
  for (Shape* list : {&window.size, &window.strides, &window.dilations, &problem.input.shape, &problem.output.shape})
    list->push_back(1);
  for (Shape* list : {&window.pads_before, &window.pads_after, &problem.input.strides, &problem.output.strides})
    list->push_back(0);
  return problem;
}

Strides byte_steps(Strides strides, DType dtype) {
  for (int64_t& stride : strides) stride *= size_of(dtype);
  return strides;
}

// Two channels fill a warp's loads of a half type, but those of a large filter would leave too few registers.
int64_t lanes_for_layout(const Convolution& problem) {
  const auto has_pairs = [](const View& image) {
    const auto is_odd = [](int64_t stride) { return stride % 2 != 0; };
    return image.strides[1] == 1 && image.shape[1] % 2 == 0 && std::ranges::count_if(image.strides, is_odd) == 1;
  };
  const bool is_small = element_count(problem.window.size) <= 25;
  return problem.channels_last && is_small && has_pairs(problem.input) && has_pairs(problem.output) ? 2 : 1;
}

}  // namespace

bool fits_depthwise_kernel(DType dtype, const Window& window) {
  return (dtype == DType::Float32 || is_half(dtype)) && window.axes() <= 2 && has_small_steps(window) &&
         element_count(window.size) <= kMaxTaps && std::ranges::max(window.size) <= kMaxRowInputs &&
         std::ranges::max(window.strides) <= kMaxStride;
}

Depthwise::Depthwise(Device device, Convolution problem, const Activation& activation, bool has_residual, bool has_sums)
    : device_(device),
      problem_(with_two_axes(std::move(problem))),
      activation_(activation),
      has_residual_(has_residual),
      has_sums_(has_sums),
      lanes_(lanes_for_layout(problem_)) {
  const Shape& output = problem_.output.shape;
  const Window& window = problem_.window;
  // A large strip shares more of its loads, and a short one spends most of its trips on the rows above it. So strips
  // shrink only as far as the GPU needs threads.
  constexpr int64_t kThreadsOfLargeStrips = 256;
  constexpr int64_t kThreadsOfSmallStrips = 128;
  const auto threads_on_sm = [&] {
    return output[0] * output[1] / lanes_ * strips() / cuda_driver(device).multiprocessors();
  };
  const auto cut = [&](int64_t columns, int64_t min_rows, int64_t threads) {
    across_ = tiled(1, columns);
    down_ = tiled(0, ceil_divide(output[2], window.dilations[0]));
    while (threads_on_sm() < threads && down_.tile > min_rows) down_ = tiled(0, ceil_divide(down_.tile, 2));
  };
  const int64_t widest = (kMaxRowInputs - window.size[1]) / window.strides[1] + 1;
  const int64_t columns = std::min({lanes_ > 1 && output[3] >= 28 ? int64_t{7} : 4, widest, output[3]});
  cut(columns, 4 * window.size[0] / window.strides[0], kThreadsOfLargeStrips);
  if (threads_on_sm() < kThreadsOfSmallStrips)
    cut(std::min<int64_t>(columns, 2), window.size[0] > 3 ? 2 : 1, kThreadsOfSmallStrips);
}

Depthwise::TiledAxis Depthwise::tiled(size_t axis, int64_t tile) const {
  const int64_t outputs = problem_.output.shape[axis + 2];
  const int64_t dilation = problem_.window.dilations[axis];
  return {problem_.input.shape[axis + 2],
          outputs,
          tile,
          ceil_divide(outputs, tile * dilation) * std::min(dilation, outputs),
          dilation,
          problem_.window.pads_before[axis]};
}

std::string Depthwise::type(int64_t lanes) const {
  const Window& window = problem_.window;
  return fmt::format("Depthwise<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}>",
                     core::cuda::type_name(problem_.output.dtype), lanes, across_.tile, problem_.channels_last,
                     window.size[0], window.size[1], window.strides[0], window.strides[1], function_name(activation_),
                     has_residual_, has_sums_);
}

void Depthwise::precompile() const { cuda::precompile(device_, source(), type(lanes_), kThreads); }

void Depthwise::run(const std::byte* input, const std::byte* weights, const Epilogue& epilogue, std::byte* output,
                    std::byte* sums) const {
  const Shape& shape = problem_.output.shape;
  const DType dtype = problem_.output.dtype;
  const auto is_aligned = [&](const void* address) {
    return reinterpret_cast<uintptr_t>(address) % (lanes_ * size_of(dtype)) == 0;
  };
  const std::array<const void*, 5> arrays = {input, weights, epilogue.bias, epilogue.residual, output};
  const int64_t lanes = std::ranges::all_of(arrays, is_aligned) ? lanes_ : 1;
  const auto fields_of = [](const TiledAxis& axis) { return std::bit_cast<std::array<int64_t, 6>>(axis); };
  const Strides dense = dense_strides(shape, image_order(4, problem_.channels_last));
  const Shape weight_steps =
      problem_.channels_last ? Shape{shape[1], 1} : Shape{1, element_count(problem_.window.size)};
  launch(device_, source(), type(lanes),
         {.blocks = ceil_divide(shape[0] * shape[1] / lanes * strips(), kThreads),
          .threads = kThreads,
          .starts_early = true},
         shape[0], shape[1], fields_of(down_), fields_of(across_), input, byte_steps(problem_.input.strides, dtype),
         output, byte_steps(problem_.output.strides, dtype), epilogue.residual, byte_steps(dense, dtype), weights,
         weight_steps, epilogue.bias, activation_.low, activation_.high, sums);
}

}  // namespace ndg::core::helpers::cuda

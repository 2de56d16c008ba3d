#include "helpers/cuda/conv/stem.h"

#include "helpers/cuda/activations.h"
#include "helpers/cuda/aligned.h"
#include "helpers/cuda/conv/conv.h"
#include "helpers/cuda/launch.h"
#include "helpers/rows.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kSide = 16;

std::string_view source() { return joined_sources<sources::activations, sources::lanes, sources::stem>(); }

std::string type_of(const Convolution& problem, const Activation& activation) {
  using core::cuda::type_name;
  const Window& window = problem.window;
  return fmt::format("Stem<{}, {}, {}, {}, {}, {}, {}, {}>", type_name(problem.output.dtype),
                     type_name(problem.input.dtype), problem.input.shape[1], window.size[0], window.size[1],
                     window.strides[0], window.strides[1], function_name(activation));
}

}  // namespace

// These limits keep a patch within 48 KB.
bool fits_stem_kernel(DType dtype, const Window& window, const Shape& weights) {
  constexpr int64_t kMaxSize = 8;
  constexpr int64_t kMaxStride = 4;
  constexpr int64_t kFiltersInStore = 4;
  return is_half(dtype) && window.axes() == 2 && weights[1] <= kStemChannels && weights[0] % kFiltersInStore == 0 &&
         std::ranges::max(window.size) <= kMaxSize && std::ranges::max(window.strides) <= kMaxStride &&
         std::ranges::max(window.dilations) == 1 && has_small_steps(window);
}

void precompile_stem(Device device, const Convolution& problem, const Activation& activation) {
  precompile(device, source(), type_of(problem, activation), kThreads);
}

void convolve_stem(Device device, const Convolution& problem, const Epilogue& epilogue) {
  const auto& [window, groups, input, weights, given_output, is_nhwc] = problem;
  View output = given_output;
  AlignedCopies copies(device);
  copies.align_result(output);
  const int64_t tiles = ceil_divide(output.shape[2], kSide) * ceil_divide(output.shape[3], kSide);
  launch(device, source(), type_of(problem, epilogue.activation),
         {.blocks = output.shape[0] * tiles, .threads = kThreads, .starts_early = true}, input.data, input.shape[2],
         input.shape[3], input.strides, window.pads_before, weights.data, epilogue.bias, epilogue.activation.low,
         epilogue.activation.high, output.data, output.shape[1], output.shape[2], output.shape[3],
         row_stride(output, channels_last(output.rank())).value());
  copies.write_back();
}

}  // namespace ndg::core::helpers::cuda

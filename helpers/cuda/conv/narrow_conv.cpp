#include "helpers/cuda/conv/narrow_conv.h"

#include "helpers/cuda/activations.h"
#include "helpers/cuda/aligned.h"
#include "helpers/cuda/conv/conv.h"
#include "helpers/rows.h"
#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"

namespace ndg::core::helpers::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kVector = 8;
constexpr int64_t kVectorBytes = 16;
constexpr int64_t kPixelsInTile = 64;  // This is one tile of 16 for each warp.
// Several blocks share an SM, so that one multiplies while another waits for its patch.
constexpr int64_t kBlocksOnSm = 2;
constexpr int64_t kSharedBytes = 56 << 10;

std::string_view source() { return joined_sources<sources::activations, sources::lanes, sources::narrow_conv>(); }

int64_t patch_size(const Window& window, size_t axis, int64_t outputs) {
  return (outputs - 1) * window.strides[axis] + window.span(axis);
}

int64_t patch_pixels(const Window& window, const Shape& tile) {
  return tile[0] * patch_size(window, 0, tile[1]) * patch_size(window, 1, tile[2]);
}

int64_t count_tiles(const Shape& output, const Shape& tile) {
  return ceil_divide(output[0], tile[0]) * ceil_divide(output[2], tile[1]) * ceil_divide(output[3], tile[2]);
}

// Returns the tile of up to so many pixels that wastes the least, on outputs past the image and on its patch's border.
Shape best_tile(const Window& window, const Shape& output, int64_t pixels) {
  std::vector<Shape> tiles;
  for (int64_t width = 1; width <= std::min(output[3], pixels); ++width) {
    const int64_t height = ceil_divide(output[2], ceil_divide(output[2], pixels / width));
    tiles.push_back({std::min(output[0], pixels / width / height), height, width});
  }
  return std::ranges::min(tiles, {}, [&](const Shape& tile) {
    return count_tiles(output, tile) * (2 * pixels + patch_pixels(window, tile));
  });
}

int64_t largest_divisor(int64_t number, int64_t limit) {
  while (number % limit != 0) --limit;
  return limit;
}

}  // namespace

// The smallest tile of such a window fits in shared memory.
bool fits_narrow_conv(DType dtype, const Window& window, int64_t groups, const Shape& weights) {
  constexpr int64_t kMaxTaps = 25;
  constexpr int64_t kMaxSpan = 9;
  constexpr int64_t kMaxStride = 2;
  return is_half(dtype) && window.axes() == 2 && weights[1] % kVector == 0 && weights[0] / groups % kVector == 0 &&
         element_count(window.size) <= kMaxTaps && has_small_steps(window) &&
         std::max(window.span(0), window.span(1)) <= kMaxSpan && std::ranges::max(window.strides) <= kMaxStride &&
         element_count(weights) <= kMaxElements;
}

NarrowConv::NarrowConv(Device device, Convolution problem, const Activation& activation, bool has_residual)
    : device_(device), problem_(std::move(problem)) {
  const Window& window = problem_.window;
  const Shape& output = problem_.output.shape;
  const int64_t group_tiles = output[1] / problem_.groups / kVector;
  const int64_t filter_tiles = largest_divisor(group_tiles, group_tiles % 4 == 0 ? 4 : 7);
  const int64_t group_vectors = problem_.weights.shape[1] / kVector;
  const auto shared_bytes = [&](int64_t vectors) {
    const int64_t filters = filter_tiles * kVector * (element_count(window.size) * vectors | 1);
    return (filters + patch_pixels(window, tile_) * (vectors | 1)) * kVectorBytes;
  };
  // A tile shrinks until every SM has blocks to run, and until its patch fits with whole sectors of each pixel.
  int64_t pixel_tiles = 4;
  for (int64_t pixels = pixel_tiles * kPixelsInTile;; pixels /= 2) {
    pixel_tiles = ceil_divide(pixels, kPixelsInTile);
    tile_ = best_tile(window, output, pixels);
    grid_.blocks = count_tiles(output, tile_) * output[1] / kVector / filter_tiles;
    const bool is_spread = grid_.blocks >= kBlocksOnSm * cuda_driver(device).multiprocessors() &&
                           shared_bytes(std::min<int64_t>(group_vectors, 3)) <= kSharedBytes;
    if (pixel_tiles > 1 ? is_spread : shared_bytes(1) <= kSharedBytes) break;
  }
  int64_t vectors = largest_divisor(group_vectors, 8);
  while (shared_bytes(vectors) > kSharedBytes) vectors = largest_divisor(group_vectors, vectors - 1);
  grid_ = {.blocks = grid_.blocks, .threads = kThreads, .shared_bytes = shared_bytes(vectors), .starts_early = true};
  type_ = fmt::format("NarrowConv<{}, {}, {}, {}, {}, {}, {}, {}>", core::cuda::type_name(problem_.output.dtype),
                      window.size[0], window.size[1], vectors, filter_tiles, pixel_tiles, function_name(activation),
                      has_residual);
  precompile(device, source(), type_, kThreads);
}

void NarrowConv::run(View input, View weights, const Epilogue& epilogue, View output) const {
  View residual{static_cast<std::byte*>(const_cast<void*>(epilogue.residual)), output.dtype, {output.count()}, {1}};
  AlignedCopies copies(device_);
  for (View* operand : {&input, &weights, &residual}) copies.align_input(*operand);
  copies.align_result(output);
  const Window& window = problem_.window;
  const Shape& shape = problem_.output.shape;
  const auto multiplier = [](int64_t divisor) { return ceil_divide(int64_t{1} << 31, divisor); };
  const auto patch_axis = [&](size_t axis) {
    const int64_t tile = tile_[axis + 1];
    const int64_t patch = patch_size(window, axis, tile);
    return std::array{problem_.input.shape[axis + 2],
                      shape[axis + 2],
                      window.strides[axis],
                      window.dilations[axis],
                      window.pads_before[axis],
                      ceil_divide(shape[axis + 2], tile),
                      tile,
                      multiplier(tile),
                      patch,
                      multiplier(patch)};
  };
  const auto pixel_step = [](const View& image) { return row_stride(image, channels_last(image.rank())).value(); };
  launch(device_, source(), type_, grid_, shape[0], tile_[0], shape[1], shape[1] / problem_.groups,
         problem_.weights.shape[1] / kVector, patch_axis(0), patch_axis(1), input.data, pixel_step(input) / kVector,
         weights.data, epilogue.bias, residual.data, epilogue.activation.low, epilogue.activation.high, output.data,
         pixel_step(output));
  copies.write_back();
}

}  // namespace ndg::core::helpers::cuda

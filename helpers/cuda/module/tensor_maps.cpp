// Tensor maps describe arrays to TMA. The driver lists a tensor's axes from the fastest.
#include <bit>

#include "helpers/cuda/module/contexts.h"
#include "helpers/cuda/module/gpu.h"

namespace ndg::core::helpers::cuda {

TensorMap Gpu::tensor_map(const TiledTensor& tensor) {
  constexpr size_t kMaxAxes = 5;
  const auto& [whole, box, window] = tensor;
  const int64_t element_size = size_of(whole.dtype);
  std::array<cuuint64_t, kMaxAxes> sizes{};
  std::array<cuuint64_t, kMaxAxes> strides{};
  std::array<cuuint32_t, kMaxAxes> box_sizes{};
  std::array<cuuint32_t, kMaxAxes> steps = {1, 1, 1, 1, 1};
  std::reverse_copy(whole.shape.begin(), whole.shape.end(), sizes.begin());
  std::reverse_copy(box.begin(), box.end(), box_sizes.begin());
  for (int axis = 1; axis < whole.rank(); ++axis)
    strides.at(axis - 1) = whole.strides[whole.rank() - 1 - axis] * element_size;

  const Current current(*this);
  CUtensorMap map{};
  const auto encode = [&](auto call, auto... boxes) {
    check(call(&map, element_size == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, whole.rank(),
               whole.data, sizes.data(), strides.data(), boxes..., steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
               CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    return std::bit_cast<TensorMap>(map);
  };
  if (!window) return encode(context_calls().map_tiles, box_sizes.data());

  // The corners of the windows range from the image's first pixel to its last, moved by these.
  std::array<int, 2> lower{};
  std::array<int, 2> upper{};
  for (const size_t axis : {0, 1}) {
    lower.at(1 - axis) = static_cast<int>(-window->pads_before[axis]);
    upper.at(1 - axis) = static_cast<int>(window->pads_after[axis] - (window->span(axis) - 1));
    steps.at(2 - axis) = static_cast<cuuint32_t>(window->strides[axis]);
  }
  return encode(context_calls().map_windows, lower.data(), upper.data(), box_sizes[0], box_sizes[1]);
}

}  // namespace ndg::core::helpers::cuda

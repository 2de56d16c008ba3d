#include "libnd4j/array/reused_arrays.h"

#include <algorithm>
#include <bit>

namespace ndg::core {

// What a long prompt needed is given up again for the steps after it.
NDArray ReusedArrays::next(DType dtype, const Shape& shape) {
  constexpr uint64_t kMinCount = 256;
  const int64_t count = element_count(shape);
  const auto room = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(count, kMinCount)));
  if (used_ == vectors_.size()) vectors_.emplace_back(dtype, Shape{room});
  NDArray& vector = vectors_[used_++];
  if (vector.dtype() != dtype || vector.count() < count || vector.count() > 4 * room || vector.buffer().use_count() > 1)
    vector = NDArray(dtype, {room});
  return vector.view(shape, c_strides(shape));
}

}  // namespace ndg::core

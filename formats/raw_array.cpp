#include "formats/raw_array.h"

#include <algorithm>
#include <cstring>

#include "libnd4j/error.h"

namespace ndg::core {

NDArray array_from_bytes(std::string_view bytes, std::endian byte_order, DType dtype, const Shape& shape,
                         const Axes& order) {
  const int64_t width = size_of(dtype);
  const int64_t needed = element_count(shape) * width;
  if (std::ssize(bytes) < needed) {
    fail(Status::BadFile, "the data is truncated: {}{} needs {} bytes, and there are {}", dtype, shape, needed,
         bytes.size());
  }
  NDArray array(dtype, shape, Device::cpu(), order);
  const ArrayAccess elements = ArrayAccess::write(array);
  if (needed > 0) std::memcpy(elements.data, bytes.data(), needed);
  for (int64_t at = 0; byte_order != std::endian::native && at < needed; at += width) {
    std::reverse(elements.data + at, elements.data + at + width);
  }
  return array;
}

}  // namespace ndg::core
